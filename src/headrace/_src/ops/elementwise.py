"""Arithmetic on each element, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.autodiff.overrides import sum_to, with_gradient
from headrace._src.core import shapes
from headrace._src.core.sites import public
from headrace._src.ops.operands import binary, unary
from headrace._src.ops.versions import BINARY, KEEPS_ZEROS, TERNARY, UNARY, ragged_ops
from headrace._src.prims import arithmetic
from headrace._src.prims.conversion import ComplexPart, MakeComplex
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor import operators
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import as_shape, dims_of, zeros


def select(condition: Tensor, x: TensorLike, y: TensorLike) -> Tensor:
    """`x` where the condition holds, else `y`. Either may be a Python number."""
    return bind(arithmetic.Select, condition, *convert_alike(x, y))


def conjugate(x: Tensor) -> Tensor:
    if not x._dtype.is_complex:
        return x
    real, imag = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
    return bind(MakeComplex, real, -imag)


def _truncate_divide(x: Tensor, y: Tensor) -> Tensor:
    if x._dtype.is_floating:
        quotient = x / y
        return select(quotient < 0, _ceil(quotient), _floor(quotient))
    quotient = x // y
    return select((quotient < 0) & (quotient * y != x), quotient + 1, quotient)


def _truncate_mod(x: Tensor, y: Tensor) -> Tensor:
    if not x._dtype.is_floating:
        rest = x % y
        return select((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)
    rest = operators.absolute(x) % operators.absolute(y)
    return select(x < 0, -rest, rest)


def _divide_no_nan(x: Tensor, y: Tensor) -> Tensor:
    by_zero = y == 0
    # Replace the divisor too: a NaN in the branch not taken would still reach the gradient.
    return select(by_zero, 0, x / select(by_zero, 1, y))


def _product_gradient(upstream: Tensor, result: Tensor, x: Tensor, y: Tensor) -> list[Any]:
    return [
        lambda: sum_to(_multiply_no_nan(upstream, conjugate(y)), x),
        lambda: sum_to(_multiply_no_nan(conjugate(x), upstream), y),
    ]


@with_gradient(_product_gradient)
def _multiply_no_nan(x: Tensor, y: Tensor) -> Tensor:
    x._type.require("fc", "multiply_no_nan")
    return select(y == 0, 0, x * y)


def _xdivy_gradient(upstream: Tensor, result: Tensor, x: Tensor, y: Tensor) -> list[Any]:
    return [
        lambda: sum_to(upstream * conjugate(_xdivy(cast(x != 0, x._dtype), y)), x),
        lambda: sum_to(-upstream * conjugate(_xdivy(result, y)), y),
    ]


@with_gradient(_xdivy_gradient)
def _xdivy(x: Tensor, y: Tensor) -> Tensor:
    return select(x == 0, 0, bind(arithmetic.Divide, x, y))


def _squared_distance(x: Tensor, y: Tensor) -> Tensor:
    difference = x - y
    return conjugate(difference) * difference


def _sign_of(x: Tensor) -> Tensor:
    if not x._dtype.is_complex:
        return bind(arithmetic.Sign, x)
    length = operators.absolute(x)
    parts = (_divide_no_nan(bind(ComplexPart, x, part=part), length) for part in ("real", "imag"))
    return bind(MakeComplex, *parts)


def _reciprocal_of(x: Tensor) -> Tensor:
    return bind(arithmetic.Divide, convert(1, x._dtype), x)


def _rounded(x: Tensor) -> Tensor:
    return x.__copy__() if x._dtype.is_integer else bind(arithmetic.Round, x)


_add = binary(operators.add, np.add)
_subtract = binary(arithmetic.Subtract, np.subtract)
_multiply = binary(arithmetic.Multiply, np.multiply)
_divide = binary(operators.true_divide, np.divide)
_realdiv = binary(arithmetic.Divide, np.divide)
_floordiv = binary(operators.floor_divide, operators.by_positive_int(np.floor_divide))
_floormod = binary(operators.floor_mod, operators.by_positive_int(np.mod))
_squared_difference = binary(_squared_distance, lambda x, y: np.square(np.subtract(x, y)))
_pow = binary(operators.power, operators.quick_power)
_maximum = binary(arithmetic.Maximum, np.maximum)
_minimum = binary(arithmetic.Minimum, np.minimum)
_abs = unary(operators.absolute, np.abs, "iuf")
_negative = unary(arithmetic.Negative, np.negative, "iuf")
_sign = unary(_sign_of, np.sign, "iuf")
_square = unary(lambda x: x * x, np.square, "iuf")
_sqrt = unary(arithmetic.Sqrt)
_rsqrt = unary(lambda x: _reciprocal_of(_sqrt(x)), lambda x: 1 / np.sqrt(x))
_reciprocal = unary(_reciprocal_of, np.reciprocal)
_floor = unary(arithmetic.Floor)
_ceil = unary(arithmetic.Ceil)
_round = unary(_rounded, np.rint)


@public(ragged=BINARY)
def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x + y`. Strings are joined."""
    return _add(x, y)


@public(ragged=BINARY)
def subtract(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x - y`."""
    return _subtract(x, y)


@public(ragged=BINARY)
def multiply(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x * y`."""
    return _multiply(x, y)


@public(ragged=BINARY)
def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y`. Integers give float32 up to 16 bits, and float64 above."""
    return _divide(x, y)


@public(ragged=BINARY)
def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y`, as `divide` does."""
    return _divide(x, y)


@public(ragged=BINARY)
def realdiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y` for floats and complex numbers."""
    return _realdiv(x, y)


@public(ragged=BINARY)
def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y` rounded down."""
    return _floordiv(x, y)


@public(ragged=BINARY)
def floormod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns the remainder of `floordiv`, which has the sign of `y`."""
    return _floormod(x, y)


@public(ragged=BINARY)
def truncatediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y` rounded toward zero."""
    return binary(_truncate_divide)(x, y)


@public(ragged=BINARY)
def truncatemod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns the remainder of `truncatediv`, which has the sign of `x`."""
    return binary(_truncate_mod)(x, y)


@public(ragged=BINARY)
def divide_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y`, or 0 where `y` is 0."""
    return binary(_divide_no_nan)(x, y)


@public(ragged=BINARY)
def multiply_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x * y`, or 0 where `y` is 0, even if `x` is NaN or infinite."""
    return binary(_multiply_no_nan)(x, y)


@public(ragged=BINARY)
def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns the squared magnitude of `x - y`."""
    return _squared_difference(x, y)


@public(ragged=BINARY)
def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x ** y`."""
    return _pow(x, y)


@public(ragged=BINARY)
def maximum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns the larger of `x` and `y`, or NaN if either is."""
    return _maximum(x, y)


@public(ragged=BINARY)
def minimum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns the smaller of `x` and `y`, or NaN if either is."""
    return _minimum(x, y)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def abs(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the magnitude, which is real for a complex `x`."""
    return _abs(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def negative(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `-x`."""
    return _negative(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def sign(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns -1, 0 or 1, or for a complex number `x / abs(x)`."""
    return _sign(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def square(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x * x`."""
    return _square(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def sqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the square root."""
    return _sqrt(x)


@public(ragged=UNARY)
def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 / sqrt(x)`."""
    return _rsqrt(x)


@public(ragged=UNARY)
def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 / x`."""
    return _reciprocal(x)


@public(ragged=UNARY)
def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 / x`, or 0 where `x` is 0."""
    return binary(_divide_no_nan)(1, x)


@public(ragged=UNARY)
def floor(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds down."""
    return _floor(x)


@public(ragged=UNARY)
def ceil(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds up."""
    return _ceil(x)


@public(ragged=UNARY)
def round(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds to the nearest integer, and halves to the even one."""
    return _round(x)


@public(ragged=UNARY)
def rint(x: TensorLike, name: str | None = None) -> Tensor:
    """Rounds floats as `round` does."""
    return unary(arithmetic.Round)(x)


@public(ragged=BINARY)
def xdivy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x / y`, or 0 where `x` is 0."""
    return binary(_xdivy)(x, y)


@public(ragged=BINARY)
def scalar_mul(scalar: TensorLike, x: TensorLike, name: str | None = None) -> Any:
    """Returns `scalar * x`, where `scalar` has rank 0."""
    if isinstance(x, IndexedSlices):
        return x.with_values(scalar_mul(scalar, x.values))
    x = convert(x)
    return as_shape(convert(scalar, x._dtype), ()) * x


@public(ragged=ragged_ops.derived.add_n)
def add_n(inputs: Iterable[TensorLike], name: str | None = None) -> Tensor:
    """Returns the sum of tensors that all have one shape."""
    if isinstance(inputs, StagedList):
        return inputs._sum()
    terms = list(inputs) if isinstance(inputs, Iterable) else []
    if not terms:
        raise ValueError("`inputs` must be a list of at least one tensor.")
    first, *others = convert_alike(*terms)
    for other in others:
        if other._value.shape == first._value.shape and shapes.is_static(first._value.shape):
            continue
        shapes.merge(first._value.shape, other._value.shape)
        if first._value.shape is not None and other._value.shape is not None:
            for a, b in zip(dims_of(first), dims_of(other), strict=True):
                check(a == b, "The inputs of `add_n` differ in a dimension: {} vs. {}.", a, b)
    return functools.reduce(_add, others, first) if others else first.__copy__()


@public
def polyval(coeffs: list[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """Evaluates a polynomial, whose coefficients run from the highest power down."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, not a {type(coeffs).__name__}.")
    x = convert(x)
    if not coeffs:
        return zeros(dims_of(x), x._dtype)
    total = convert(coeffs[0], hint=x._dtype).__copy__()
    for coefficient in coeffs[1:]:
        total = total * x + coefficient
    return total


@public(ragged=TERNARY)
def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Any:
    """Limits `t` to a range, whose ends broadcast to its shape."""
    if isinstance(t, IndexedSlices):
        return t.with_values(clip_by_value(t.values, clip_value_min, clip_value_max))
    t = convert(t)
    clipped = _maximum(_minimum(t, clip_value_max), clip_value_min)
    shapes.merge(t._value.shape, clipped._value.shape)
    return clipped
