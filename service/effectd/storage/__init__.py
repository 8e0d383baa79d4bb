"""What outlives a request: the registry of models and datasets, and the cache of results."""
