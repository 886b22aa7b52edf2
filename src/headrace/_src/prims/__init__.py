"""The primitives, a file per family. Each holds all of its rules."""
