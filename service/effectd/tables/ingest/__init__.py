"""Reads users' files into the stored form. Only workers import this, as it needs pyarrow."""
