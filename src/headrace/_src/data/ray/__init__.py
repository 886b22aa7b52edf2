"""Runs a pipeline's shards on a Ray cluster."""
