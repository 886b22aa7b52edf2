"""Reverse-mode gradients: one tape over `bind`, eager and staged alike."""

import typing as _typing

from headrace.core import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # It loads on first use.
    from headrace.autodiff.tape import GradientTape

_namespaces.equip_module(__name__)
