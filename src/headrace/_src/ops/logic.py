"""Comparisons, and logic on bools and on bits."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from headrace._src.core.sites import public
from headrace._src.ir.primitive import Primitive
from headrace._src.ops.operands import Binary, binary, quickly, unary
from headrace._src.ops.versions import BINARY, UNARY
from headrace._src.prims import arithmetic
from headrace._src.prims.pointwise import Pointwise
from headrace._src.tensor import operators
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import as_truths


def _only(kinds: str, op: str, primitive: Primitive) -> Callable[..., Tensor]:
    """One primitive serves bools and bits, but each public op takes only its own."""

    def apply(*operands: Tensor) -> Tensor:
        operands[0]._type.require(kinds, op)
        return bind(primitive, *operands)

    return apply


def _on_bits(kinds: str, op: str, primitive: Pointwise) -> Binary:
    general, ufunc = binary(_only(kinds, op, primitive)), getattr(np, primitive.ufunc)

    def call(x: TensorLike, y: TensorLike) -> Tensor:
        is_alike = type(x) is type(y) is Tensor and x._dtype is y._dtype
        result = quickly(ufunc, kinds, x, y._value) if is_alike else None
        if result is not None:
            return result
        return general(as_truths(x), as_truths(y)) if kinds == "b" else general(x, y)

    return call


def _magnitude(x: Tensor, op: str) -> Tensor:
    x._type.require("f", op)
    return operators.absolute(x)


_equal = binary(arithmetic.Equal, np.equal)
_not_equal = binary(operators.not_equal, np.not_equal)
_less = binary(arithmetic.Less, np.less)
_less_equal = binary(arithmetic.LessEqual, np.less_equal)
_is_nan = unary(lambda x: ~(_magnitude(x, "is_nan") <= math.inf), np.isnan)
_is_inf = unary(lambda x: _magnitude(x, "is_inf") == math.inf, np.isinf)
_is_finite = unary(lambda x: _magnitude(x, "is_finite") < math.inf, np.isfinite)
_logical_and = _on_bits("b", "logical_and", arithmetic.And)
_logical_or = _on_bits("b", "logical_or", arithmetic.Or)
_logical_xor = _on_bits("b", "logical_xor", arithmetic.Xor)
_logical_not = unary(_only("b", "logical_not", arithmetic.Not), np.invert, "b")
_bitwise_and = _on_bits("iu", "bitwise_and", arithmetic.And)
_bitwise_or = _on_bits("iu", "bitwise_or", arithmetic.Or)
_bitwise_xor = _on_bits("iu", "bitwise_xor", arithmetic.Xor)
_invert = unary(_only("iu", "invert", arithmetic.Not), np.invert, "iu")
_left_shift = binary(arithmetic.ShiftLeft)
_right_shift = binary(arithmetic.ShiftRight)


@public(ragged=BINARY)
def equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x == y`."""
    return _equal(x, y)


@public(ragged=BINARY)
def not_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x != y`."""
    return _not_equal(x, y)


@public(ragged=BINARY)
def less(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x < y`."""
    return _less(x, y)


@public(ragged=BINARY)
def less_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x <= y`."""
    return _less_equal(x, y)


@public(ragged=BINARY)
def greater(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x > y`."""
    return _less(y, x)


@public(ragged=BINARY)
def greater_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x >= y`."""
    return _less_equal(y, x)


@public(ragged=UNARY)
def is_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns which elements are NaN."""
    return _is_nan(x)


@public(ragged=UNARY)
def is_inf(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns which elements are infinite."""
    return _is_inf(x)


@public(ragged=UNARY)
def is_finite(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns which elements are neither NaN nor infinite."""
    return _is_finite(x)


@public(ragged=BINARY)
def logical_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x & y` for bools."""
    return _logical_and(x, y)


@public(ragged=BINARY)
def logical_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x | y` for bools."""
    return _logical_or(x, y)


@public(ragged=BINARY)
def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    """Returns `x ^ y` for bools."""
    return _logical_xor(x, y)


@public(ragged=UNARY)
def logical_not(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `~x` for bools."""
    return _logical_not(as_truths(x))


@public(ragged=BINARY)
def bitwise_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x & y` for integers."""
    return _bitwise_and(x, y)


@public(ragged=BINARY)
def bitwise_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x | y` for integers."""
    return _bitwise_or(x, y)


@public(ragged=BINARY)
def bitwise_xor(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x ^ y` for integers."""
    return _bitwise_xor(x, y)


@public(ragged=UNARY)
def invert(x: TensorLike, name: str | None = None) -> Tensor:
    """Flips every bit of an integer."""
    return _invert(x)


@public(ragged=BINARY)
def left_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Shifts `x` left by `y`, which is clipped to the width of the dtype."""
    return _left_shift(x, y)


@public(ragged=BINARY)
def right_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Shifts `x` right by `y`, clipped likewise. A signed `x` keeps its sign."""
    return _right_shift(x, y)
