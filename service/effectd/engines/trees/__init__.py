"""Tree ensembles: one normal form, and three kernels that sweep it."""
