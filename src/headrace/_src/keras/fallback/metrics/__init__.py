"""Keras's metrics: a few Variables that gather a statistic over many batches."""
