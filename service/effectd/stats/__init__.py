"""The statistics. Arrays in, arrays out: no models, files or requests."""
