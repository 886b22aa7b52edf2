"""Datasets, which are staged state machines, and their iterators."""
