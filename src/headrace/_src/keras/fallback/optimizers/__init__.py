"""Keras's optimizers and learning-rate schedules, written in Headrace's public ops."""
