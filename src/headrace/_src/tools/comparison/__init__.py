"""Runs a function eagerly and compiled from one state, and finds where they part."""
