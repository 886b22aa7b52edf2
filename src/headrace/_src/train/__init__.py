"""Checkpoints, and what a training loop needs beside its model."""
