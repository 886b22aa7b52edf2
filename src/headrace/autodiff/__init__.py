"""Reverse-mode gradients: one tape over `bind`, eager and staged alike."""

from headrace.autodiff.tape import GradientTape
