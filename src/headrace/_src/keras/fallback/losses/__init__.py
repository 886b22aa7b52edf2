"""Keras's losses: functions that give a value per sample, and classes that weight and reduce it."""
