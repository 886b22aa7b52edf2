"""Staged branches, loops and handlers, and the values that they carry."""
