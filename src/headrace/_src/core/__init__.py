"""dtypes, shapes, nests and errors: the words that every other layer uses."""
