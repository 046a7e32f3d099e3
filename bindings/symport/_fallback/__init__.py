"""PyTorch's decompositions, for operators that have no symbolic."""
