"""Reads a SavedModel. Its functions are traced through the table of `raw_ops/`."""
