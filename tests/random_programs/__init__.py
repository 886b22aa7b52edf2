"""Random programs, run eagerly, interpreted and as machine code. See `docs/testing.md`."""
