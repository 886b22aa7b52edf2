"""Rewrites Python syntax into calls of a protocol, which decides at trace time what to stage."""
