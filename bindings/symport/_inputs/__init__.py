"""Reads a model, its example and its dynamic axes from the forms that users give."""
