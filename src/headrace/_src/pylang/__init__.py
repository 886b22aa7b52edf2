"""Python as a staged language: rewriting, builtins, iteration and mutation."""
