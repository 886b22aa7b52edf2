"""Eager mode for the primitives that have machine code instead of a NumPy rule."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, services
from headrace._src.ir.nodes import Function
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import TensorType


def run_kernel(
    primitive: Primitive,
    types: Sequence[TensorType],
    arrays: Sequence[np.ndarray],
    attrs: dict[str, Any],
) -> Sequence[np.ndarray]:
    """Runs one op, compiled once for its dtypes, ranks and attributes."""
    return program_for(primitive, types, attrs).run(arrays)


def run_if_ready(primitive: Primitive, arrays: Sequence[np.ndarray], attrs: dict[str, Any]) -> Any:
    """The op's one result, or None if that would wait for LLVM to load."""
    if not services.is_compiler_loaded:
        return None
    from headrace._src.backends.cpu.program import is_interpreting

    types = [TensorType(dtypes.BY_NUMPY[array.dtype], array.shape) for array in arrays]
    return None if is_interpreting() else run_kernel(primitive, types, arrays, attrs)[0]


def program_for(primitive: Primitive, types: Sequence[TensorType], attrs: dict[str, Any]) -> Any:
    open_types = tuple(type_.with_shape([None] * type_.rank) for type_ in types)
    return compiled_op(primitive, open_types, tuple(attrs.items()))


@functools.lru_cache(maxsize=512)
def compiled_op(primitive: Primitive, types: tuple[TensorType, ...], attrs: tuple[Any, ...]) -> Any:
    from headrace._src.backends.cpu.program import Program

    function = Function(primitive.name, types)
    function.results = function.add(primitive, function.parameters, dict(attrs))
    return Program(function, always_compiled=True)
