"""The parts of complex numbers. A real number is one whose imaginary part is 0."""

from __future__ import annotations

import math

from headrace._src.core.sites import public
from headrace._src.ops.elementwise import conjugate, select
from headrace._src.ops.transcendental import atan2
from headrace._src.ops.versions import BINARY, UNARY
from headrace._src.prims.conversion import ComplexPart, MakeComplex
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.tensor.shaping import dims_of, zeros


def _number(value: TensorLike, op: str) -> Tensor:
    x = convert(value)
    x._type.require("iufc", op)
    return x


@public(ragged=UNARY)
def real(input: TensorLike, name: str | None = None) -> Tensor:
    """Returns the real part."""
    x = _number(input, "real")
    return bind(ComplexPart, x, part="real") if x._dtype.is_complex else x.__copy__()


@public(ragged=UNARY)
def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """Returns the imaginary part."""
    x = _number(input, "imag")
    return bind(ComplexPart, x, part="imag") if x._dtype.is_complex else zeros(dims_of(x), x._dtype)


@public(ragged=UNARY)
def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the complex conjugate."""
    return conjugate(_number(x, "conj")).__copy__()


@public(ragged=UNARY)
def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """Returns the argument in radians, from -pi to pi."""
    x = _number(input, "angle")
    if x._dtype.is_complex:
        return atan2(imag(x), real(x))
    return select(x < 0, convert(math.pi, x._dtype), 0)


@public(ragged=BINARY)
def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """Returns the complex numbers with these parts, which are float32 or float64."""
    return bind(MakeComplex, *convert_alike(real, imag))
