"""Reads any exporter's ONNX file, and holds it to its model."""
