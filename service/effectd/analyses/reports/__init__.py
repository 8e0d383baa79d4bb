"""One document for a model and a dataset, made of the other analyses."""
