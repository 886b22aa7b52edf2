"""How a public elementwise op takes its arguments: conversion, and a short cut for eager mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.core import dtypes
from headrace.ir.interpreter import QUIET
from headrace.ir.primitive import Primitive
from headrace.tensor import operators
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.conversion import convert
from headrace.tensor.trace import current

Unary = Callable[[TensorLike], Tensor]
Binary = Callable[[TensorLike, TensorLike], Tensor]


def _applying(rule: Primitive | Callable[..., Tensor]) -> Callable[..., Tensor]:
    if isinstance(rule, Primitive):
        return lambda *operands: bind(rule, *operands)
    return rule


def unary(rule: Primitive | Unary, ufunc: Any = None) -> Unary:
    """`rule` on any value. `ufunc` must give the same result for float32 and float64."""
    apply = _applying(rule)
    if ufunc is None and hasattr(rule, "ufunc"):
        ufunc = getattr(np, rule.ufunc)

    def call(x: TensorLike) -> Tensor:
        if ufunc is not None and type(x) is Tensor and type(x._value) is np.ndarray:
            is_plain = x._dtype is dtypes.float32 or x._dtype is dtypes.float64
            if is_plain and current.trace is None and not current.recorders:
                result = np.asarray(QUIET.copy().run(ufunc, x._value))
                return Tensor(result, dtypes.BY_NUMPY[result.dtype])
        return apply(convert(x))

    return call


def binary(rule: Primitive | Binary, ufunc: Any = None) -> Binary:
    """`rule` on any two values. `ufunc` must give the same result for floats and integers."""
    return operators.binary(_applying(rule), ufunc, is_operator=False)
