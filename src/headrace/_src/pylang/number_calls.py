"""What `int`, `round`, `math` and NumPy's scalar functions mean for staged numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.control import branches, weak_numbers
from headrace._src.core.errors import StagingError
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.prims import arithmetic, transcendental
from headrace._src.prims.markers import StopGradient
from headrace._src.pylang.dynamic_shapes import viewed
from headrace._src.pylang.item_access import is_dynamic
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check, host_call

OVERLOADS: dict[Any, Callable[..., Any]] = {}  # `builtin_calls` adds the rest.


def overloads(builtin: Any) -> Callable[[Any], Any]:
    return lambda function: OVERLOADS.setdefault(builtin, function)


def _scalar(value: Any) -> Tensor:
    tensor = value._as_tensor()
    if tensor._dtype.kind not in "biuf":
        raise TypeError(f"A tensor of {tensor._dtype.name} cannot become a Python number here.")
    if tensor._dtype.is_floating and not tensor._is_weak:
        tensor = bind(StopGradient, tensor)  # A Python number has no past.
    return tensor if tensor._type.shape == () else shaping.reshape(tensor, [])


def _is_staged_number(value: Any) -> bool:
    return isinstance(value, Operand) and is_dynamic(value)


def _whole(number: Tensor) -> Any:
    if number._dtype.is_floating:
        is_finite = abs(weak_numbers.wide(number, "f")) < math.inf
        check(is_finite, lambda: ValueError("cannot convert float NaN or infinity to integer"))
        what = "A Python int that depends on a tensor has outgrown 64 bits.\nKeep it a float."
        check(abs(weak_numbers.wide(number, "f")) < 2.0**63, lambda: StagingError(what))
    return weak_numbers.weaken(number, "i")


@overloads(int)
def _int(*args: Any, **kwargs: Any) -> Any:
    return _whole(_scalar(args[0])) if args and _is_staged_number(args[0]) else int(*args, **kwargs)


@overloads(float)
def _float(value: Any = 0.0, /) -> Any:
    return weak_numbers.weaken(_scalar(value), "f") if _is_staged_number(value) else float(value)


@overloads(bool)
def _bool(value: Any = False, /) -> Any:
    test = branches.decide(value)
    return weak_numbers.weaken(test) if isinstance(test, Tensor) else test


@overloads(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Operand) and not getattr(number, "_is_weak", False):
        return round(number, ndigits)  # type: ignore[call-overload]
    if not _is_staged_number(number):
        return round(number, ndigits)
    if ndigits is not None:  # Python rounds the exact decimal, which scaling would not.
        wide = weak_numbers.wide(number, weak_numbers.widest(weak_numbers.kind_of(number), "i"))
        rounded = host_call(lambda x: [np.array(round(x.item(), ndigits))], [wide], [wide._type])
        return weak_numbers.weaken(rounded[0])
    return _whole(bind(arithmetic.Round, weak_numbers.wide(_scalar(number), "f")))


@overloads(np.shape)
def _shape(a: Any) -> Any:
    return tuple(viewed(a).shape) if _is_staged_number(a) else np.shape(a)


@overloads(divmod)
def _divmod(x: Any, y: Any, /) -> Any:
    return (x // y, x % y) if isinstance(x, Operand) or isinstance(y, Operand) else divmod(x, y)


def _math(function: Any, staged: Callable[[Tensor], Any]) -> None:
    def overload(x: Any, /, *rest: Any) -> Any:
        if rest or not _is_staged_number(x):
            return function(x, *rest)
        return staged(weak_numbers.wide(_scalar(x), "f"))

    OVERLOADS[function] = overload


def _pointwise(primitive: AnyPrimitive, function: Any) -> Any:
    def staged(x: Tensor) -> Tensor:
        result = bind(primitive, x)
        weak_numbers.fail_as(function, result, x)
        return weak_numbers.weaken(result)

    return staged


def _exactly(function: Any) -> Any:
    """A quotient of logarithms would miss whole results, which are often rounded down."""

    def staged(x: Tensor) -> Tensor:
        return weak_numbers.weaken(
            host_call(lambda x: [np.array(function(x.item()))], [x], [x._type])[0]
        )

    return staged


@overloads(math.log)
def _logarithm(x: Any, /, *base: Any) -> Any:
    if not any(map(_is_staged_number, (x, *base))):
        return math.log(x, *base)
    if base:
        return _logarithm(x) / _logarithm(*base)
    return _pointwise(transcendental.Log, math.log)(weak_numbers.wide(_scalar(x), "f"))


@overloads(math.pow)
def _power(x: Any, y: Any, /) -> Any:
    return _float(x) ** _float(y) if any(map(_is_staged_number, (x, y))) else math.pow(x, y)


def _ufunc(function: Any, primitive: AnyPrimitive) -> None:
    """NumPy's float64 scalars take a tensor's dtype as Python's floats do."""

    def overload(x: Any, /, *rest: Any, **options: Any) -> Any:
        if rest or options or type(x) is not weak_numbers.WeakNumber:
            return function(x, *rest, **options)
        return weak_numbers.weaken(bind(primitive, weak_numbers.wide(x, "f")))

    OVERLOADS[function] = overload


_ufunc(np.sqrt, arithmetic.Sqrt)
_ufunc(np.exp, transcendental.Exp)
_ufunc(np.log, transcendental.Log)
_ufunc(np.sin, transcendental.Sin)
_ufunc(np.cos, transcendental.Cos)
_ufunc(np.tanh, transcendental.Tanh)
_math(math.sqrt, _pointwise(arithmetic.Sqrt, math.sqrt))
_math(math.log2, _exactly(math.log2))
_math(math.log10, _exactly(math.log10))
_math(math.exp, _pointwise(transcendental.Exp, math.exp))
_math(math.sin, _pointwise(transcendental.Sin, math.sin))
_math(math.cos, _pointwise(transcendental.Cos, math.cos))
_math(math.tanh, _pointwise(transcendental.Tanh, math.tanh))
_math(math.fabs, lambda x: weak_numbers.weaken(abs(x)))
_math(math.floor, lambda x: _whole(bind(arithmetic.Floor, x)))
_math(math.trunc, _whole)
_math(math.ceil, lambda x: _whole(bind(arithmetic.Ceil, x)))
_math(math.isnan, lambda x: weak_numbers.weaken(x != x))
_math(math.isinf, lambda x: weak_numbers.weaken(abs(x) == math.inf))
_math(math.isfinite, lambda x: weak_numbers.weaken(abs(x) < math.inf))
