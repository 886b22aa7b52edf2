"""Python's operators on tensors and Variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, floats, services
from headrace._src.core.errors import DTypeError, ShapeError, UnknownRankError
from headrace._src.core.sites import hide_internal_frames, public
from headrace._src.ir.primitive import Primitive
from headrace._src.prims import arithmetic, strings, transcendental
from headrace._src.prims.conversion import ComplexPart
from headrace._src.prims.matmul import Matmul
from headrace._src.tensor import subscripts
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike, static_value
from headrace._src.tensor.trace import current

Binary = Callable[[Tensor, Tensor], Tensor]


def _of(primitive: Primitive) -> Binary:
    return lambda x, y: bind(primitive, x, y)


def add(x: Tensor, y: Tensor) -> Tensor:
    if x._dtype is dtypes.string and y._dtype is dtypes.string:
        return bind(strings.AppendStrings, x, y)
    return bind(arithmetic.Add, x, y)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    return bind(arithmetic.And if x._dtype.is_bool else arithmetic.Multiply, x, y)


def true_divide(x: Tensor, y: Tensor) -> Tensor:
    if x._dtype.is_integer and x._dtype is y._dtype:
        dtype = dtypes.float32 if x._dtype.size <= 2 else dtypes.float64
        x, y = cast(x, dtype), cast(y, dtype)
    return bind(arithmetic.Divide, x, y)


def _check_divisor(x: Tensor, y: Tensor, may_overflow: bool) -> None:
    if not y._dtype.is_integer or x._dtype is not y._dtype:
        return
    known = static_value(y)
    if known is not None and (known > 0).all():
        return
    check(y != 0, "Integer division by zero")
    if may_overflow and not y._dtype.is_unsigned:
        check((x != x._dtype.min) | (y != -1), "Integer division overflows: lowest value by -1")


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    _check_divisor(x, y, may_overflow=True)
    return bind(arithmetic.FloorDivide, x, y)


def floor_mod(x: Tensor, y: Tensor) -> Tensor:
    _check_divisor(x, y, may_overflow=False)
    return bind(arithmetic.FloorMod, x, y)


def power(x: Tensor, y: Tensor) -> Tensor:
    if y._dtype.kind == "i":
        check(y >= 0, "Integers to negative integer powers are not allowed")
    trace = current.trace
    if trace and trace.is_literal(y._value) and y._value.shape == () and x._dtype is y._dtype:
        if y._value == 2:
            return x * x
        if y._value == 3:
            return x * x * x
    return bind(transcendental.Power, x, y)


def quick_power(x: Any, y: Any) -> Any:
    """On arrays and numbers. The products flush subnormals, which the library would not."""
    return np.power(x, y) if type(y) is int else np.power(x * 1, y * 1)


def absolute(x: Tensor) -> Tensor:
    if x._dtype.is_complex:
        parts = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
        return bind(transcendental.Hypot, *parts)
    return bind(arithmetic.Absolute, x)


def _negative(x: Operand) -> Tensor:
    array = plain_array(x)
    if array is not None and array.ndim and array.dtype.kind in "if":
        return Tensor(-array, x.dtype)
    return bind(arithmetic.Negative, convert(x))


def _rounded(x: Tensor, ndigits: int | None) -> Tensor:
    if ndigits:
        raise ValueError("`round` of a tensor takes no digits. Write `round(x * 100) / 100`.")
    return x.__copy__() if x._dtype.is_integer else bind(arithmetic.Round, x)


def matmul(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return bind(Matmul, a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def not_equal(x: Tensor, y: Tensor) -> Tensor:
    return bind(arithmetic.Not, bind(arithmetic.Equal, x, y))


def _quickly(ufunc: Any, x: Any, y: Any) -> Tensor | None:
    """An eager op on floats or integers straight through NumPy, if nothing else need happen."""
    if type(x) is not Tensor:
        if type(y) is not Tensor or type(x) not in (int, float):
            return None
        dtype, a, b, number = y._dtype, x, y._value, x
    elif type(y) is Tensor:
        dtype, a, b, number = x._dtype, x._value, y._value, 0
        if y._dtype is not dtype:
            return None
    elif type(y) in (int, float):
        dtype, a, b, number = x._dtype, x._value, y, y
    else:
        return None
    if dtype.is_floating:
        if dtype.is_half:
            return None
    elif not dtype.is_integer or type(number) is float or ufunc is np.divide:
        return None
    elif not 0 <= number < 128 and not dtype.min <= number <= dtype.max:
        return None  # It wraps around first, which NumPy's comparisons would not do.
    try:
        result = np.asarray(floats.run(ufunc, a, b))
        return Tensor(result, dtypes.BY_NUMPY[result.dtype]) if result.dtype != object else None
    except (TypeError, ValueError, OverflowError, MemoryError):
        return None  # The general path words the error.


def _read(value: Any) -> Any:
    return value._as_tensor() if hasattr(value, "read_value") else value


def by_positive_int(ufunc: Any) -> Callable[..., Any]:
    """The quick form of an integer division, for the divisors that need no check."""

    def divide(x: Any, y: Any) -> Any:
        if type(y) is not int or y <= 0 or type(x) is not np.ndarray or x.dtype.kind == "f":
            raise ValueError
        return ufunc(x, y)

    return divide


def binary(
    apply: Binary,
    ufunc: Any = None,
    swapped: bool = False,
    is_operator: bool = True,
    reflected: str = "",
) -> Callable[..., Any]:
    """`apply` on any two values, converted to one dtype."""

    def public_call(x: TensorLike, y: TensorLike) -> Any:
        if swapped:
            x, y = y, x
        if ufunc is not None and current.trace is None and not current.recorders:
            result = _quickly(ufunc, x, y)
            if result is None and (hasattr(x, "read_value") or hasattr(y, "read_value")):
                result = _quickly(ufunc, _read(x), _read(y))
            if result is not None:
                return result
        if is_operator and getattr(x if swapped else y, "_has_own_operators", False):
            return NotImplemented
        try:
            try:
                return apply(*convert_alike(x, y))
            except UnknownRankError as error:
                return services.without_ranks()(
                    lambda x, y: apply(*convert_alike(x, y)), (x, y), {}, error
                )
        except Exception as error:
            if reflected and isinstance(error, DTypeError) and _answers(y, reflected):
                return NotImplemented
            hide_internal_frames(error)
            raise

    return public_call


def _answers(other: Any, method: str) -> bool:
    """Whether a value that is no tensor has a reflected operator, which Python should try."""
    is_data = isinstance(other, Operand | int | float | complex | str | bytes | list | tuple)
    return not (is_data or hasattr(other, "__array__")) and hasattr(type(other), method)


def _comparison(apply: Binary, ufunc: Any, if_unlike: bool) -> Callable[..., Any]:
    """`==` answers for what is no tensor at all, so that `x == None` and `x in items` work."""
    compare = binary(apply, ufunc)

    def public_call(x: Operand, y: Any) -> Any:
        try:
            return if_unlike if y is None else compare(x, y)
        except ShapeError:
            return convert(if_unlike)  # TensorFlow's answer for shapes that do not broadcast.
        except DTypeError:
            if isinstance(y, Operand | int | float | str | bytes | np.ndarray | list):
                raise
            return if_unlike

    return public_call


_ARITHMETIC: dict[str, tuple[Binary, Any]] = {
    "add": (add, np.add),
    "sub": (_of(arithmetic.Subtract), np.subtract),
    "mul": (multiply, np.multiply),
    "truediv": (true_divide, np.divide),
    "floordiv": (floor_divide, by_positive_int(np.floor_divide)),
    "mod": (floor_mod, by_positive_int(np.mod)),
    "pow": (power, quick_power),
    "matmul": (matmul, None),
    "and": (_of(arithmetic.And), None),
    "or": (_of(arithmetic.Or), None),
    "xor": (_of(arithmetic.Xor), None),
}
_METHODS: dict[str, Any] = {
    **{f"__{name}__": binary(*how, reflected=f"__r{name}__") for name, how in _ARITHMETIC.items()},
    **{f"__r{name}__": binary(*how, swapped=True) for name, how in _ARITHMETIC.items()},
    "__lt__": binary(_of(arithmetic.Less), np.less),
    "__le__": binary(_of(arithmetic.LessEqual), np.less_equal),
    "__gt__": binary(_of(arithmetic.Less), np.less, swapped=True),
    "__ge__": binary(_of(arithmetic.LessEqual), np.less_equal, swapped=True),
    "__eq__": _comparison(_of(arithmetic.Equal), np.equal, False),
    "__ne__": _comparison(not_equal, np.not_equal, True),
    "__neg__": public(_negative),
    "__pos__": public(lambda x: convert(x).__copy__()),
    "__round__": public(lambda x, ndigits=None: _rounded(convert(x), ndigits)),
    "__abs__": public(lambda x: absolute(convert(x))),
    "__invert__": public(lambda x: bind(arithmetic.Not, convert(x))),
    "__getitem__": public(lambda x, key: subscripts.get_item(convert(x), key)),
}
for _name, _method in _METHODS.items():
    setattr(Operand, _name, _method)
Tensor.__setitem__ = public(subscripts.set_item)  # type: ignore[method-assign]
