"""symport's entry points. They lie outside its package, whose import takes seconds for PyTorch."""
