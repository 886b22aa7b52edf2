"""Writes a SavedModel. `rules/` says which TensorFlow ops each primitive becomes."""
