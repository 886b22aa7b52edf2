"""Datasets in files: the file cache, snapshots, and `save` and `load`."""
