"""Reads, cuts and runs ONNX graphs."""
