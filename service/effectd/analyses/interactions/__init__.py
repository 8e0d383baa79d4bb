"""`/v1/interactions`: Friedman's H for each feature, then for pairs."""
