"""ONNX files as things that predict: loading, signatures, engines, and binding to a table."""
