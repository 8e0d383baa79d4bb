"""`/v1/comparisons`: how far each feature's effect has moved from a baseline model or dataset."""
