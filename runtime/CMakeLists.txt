# The ONNX Runtime custom-operator library.
