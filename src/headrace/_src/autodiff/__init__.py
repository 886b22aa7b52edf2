"""Reverse-mode gradients: one tape over `bind`, eager and staged alike."""
