"""Runs a model plainly or under the recorder, and tells the recorder what only Python sees."""
