"""`export`, the hook around it, and what they return."""
