"""Checkpoints: objects matched by name to a graph that is stored in a tensor bundle."""
