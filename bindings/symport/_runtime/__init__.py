"""Runs a file and its custom nodes in ONNX Runtime."""
