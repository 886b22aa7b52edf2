"""From IR to machine code, and calling it."""
