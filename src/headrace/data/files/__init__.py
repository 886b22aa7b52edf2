"""Datasets that read files."""
