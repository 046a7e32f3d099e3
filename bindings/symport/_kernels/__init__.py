"""A CMake project for the named custom nodes of a file."""
