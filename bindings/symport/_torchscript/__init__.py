"""`trace` and `load_traced`: TorchScript archives that call Python functions."""
