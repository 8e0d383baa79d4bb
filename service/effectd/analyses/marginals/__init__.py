"""`/v1/marginals`: what happened, what the model predicts, and its PDP, by band of a column."""
