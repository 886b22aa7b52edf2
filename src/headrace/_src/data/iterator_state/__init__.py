"""The saved states of iterators and datasets."""
