"""Models of transformers, as the folders that their runtimes read."""
