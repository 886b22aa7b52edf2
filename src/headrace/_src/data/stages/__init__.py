"""The sources and transformations, a family to a file."""
