"""Records a Python loop as one step that repeats. docs/architecture.md has the method."""
