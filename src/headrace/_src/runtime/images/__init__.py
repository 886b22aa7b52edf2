"""Image formats in machine code, which needs no GIL."""
