"""Python numbers whose values are only known at run time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.control.notices import warn_unless
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.pylang.ledger import note_other_classes, other_classes_of
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, static_value
from headrace._src.tensor.subscripts import choose

_WIDE = {"b": dtypes.bool_, "i": dtypes.int64, "u": dtypes.int64, "f": dtypes.float64}
CLASSES = {"b": bool, "i": int, "f": float}
_DEFAULTS = {"b": dtypes.bool_, "i": dtypes.int32, "f": dtypes.float32}
# NumPy's two default scalar types give way to a tensor's dtype just as Python's do.
_KINDS = {bool: "b", int: "i", float: "f", np.bool_: "b", np.int64: "i", np.float64: "f"}
_EXACT_FLOATS = 2**53  # Up to here, a float holds every int.
_LONGEST_SHIFT = 62
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_KEEP_INTS = ("add", "sub", "mul", "pow", "floordiv", "mod")


class WeakNumber(Tensor):
    """A staged bool, int or float. Among numbers it computes in 64 bits by Python's rules, and it
    takes the dtype of any tensor that it meets."""

    __slots__ = ()
    _is_weak = True

    @property
    def dtype(self) -> DType:
        """What it becomes if nothing else decides."""
        return _DEFAULTS[self._dtype.kind]

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or not (hasattr(int, name) or hasattr(float, name)):
            raise AttributeError(name)
        raise StagingError(
            explained(
                f"This number is only known at run time, and Python needs it for `{name}`.",
                "Use arithmetic or a `tf.` op, or do this inside `tf.py_function`.",
            )
        )

    def __hash__(self) -> int:  # type: ignore[override]
        raise StagingError(
            explained(
                "A number that is only known at run time cannot become a key of a dict or a set.",
                "Index a list or a tensor with it, or use a `tf.lookup` table.",
            )
        )


def kind_of(value: Any) -> str | None:
    """`b`, `i` or `f` for a number, staged or not, and None for anything else."""
    return value._dtype.kind if type(value) is WeakNumber else _KINDS.get(type(value))


def widest(*kinds: Any) -> str:
    return str(max(kinds, key="bif".index))


def wide_dtype(kind: str) -> DType:
    return _WIDE[kind]


def weaken(scalar: Tensor, kind: str | None = None) -> WeakNumber:
    wide = cast(scalar, _WIDE[kind or scalar._dtype.kind])
    return WeakNumber(wide._value, wide._dtype)


def wide(number: Any, kind: str) -> Tensor:
    """A number as a plain tensor of 64 bits, or of bool."""
    return cast(number, _WIDE[kind]) if isinstance(number, Tensor) else convert(number, _WIDE[kind])


def _refuse_unless(is_fine: Tensor | bool, what: str, fix: str) -> None:
    check(is_fine, lambda: StagingError(f"{what}\n{fix}"))


def _check_integer_result(name: str, x: Any, y: Any) -> None:
    """Python's result may be a float, or need more than 64 bits."""
    if name == "pow" and isinstance(y, Tensor):
        what = "An int to a negative power is a float, and this power depends on a tensor."
        _refuse_unless(wide(y, "i") >= 0, what, "Make the base a float, as in `2.0**power`.")
    # No run is long enough for a sum to get there by steps that are written in the program.
    is_sum = name in ("add", "sub") and isinstance(x, Tensor) and isinstance(y, Tensor)
    if is_sum or name in ("mul", "pow", "lshift"):
        x, y = wide(x, "f"), wide(y, "f")
        size = abs(x * 2.0**y if name == "lshift" else getattr(operator, name)(x, y))
        what = "A Python int that depends on a tensor has outgrown 64 bits."
        _refuse_unless(size <= 2.0**63, what, "Use a float, or take a remainder sooner.")


def require_int32(number: Tensor) -> None:
    """For a number that is about to become a function's result."""
    if kind_of(number) == "i" and isinstance(number, Tensor):
        value = wide(number, "i")
        _refuse_unless(
            (value >= dtypes.int32.min) & (value <= dtypes.int32.max),
            "This function returns a Python int as an int32, and it is too large for one.",
            "Return `tf.cast(number, tf.int64)`.",
        )


def require_exact_float(number: Any) -> None:
    """For a number that is carried as a float, because it is one on another path."""
    if kind_of(number) == "i":
        value = wide(number, "i") if isinstance(number, Tensor) else int(number)
        _refuse_unless(
            (value >= -_EXACT_FLOATS) & (value <= _EXACT_FLOATS),
            "This Python int is a float on another path, and is too large to be one exactly.",
            "Make it an int on every path, or a float on every path.",
        )


def _compute(name: str, x: Any, y: Any) -> Tensor:
    kind = widest(kind_of(x), kind_of(y), "b" if name in ("and", "or", "xor") else "i")
    if name == "truediv" or (name == "pow" and type(y) is int and y < 0):
        kind = "f"
    if kind == "i":
        _check_integer_result(name, x, y)
    may_be_int = kind == "f" and name in _KEEP_INTS and _may_be_int(x) and _may_be_int(y)
    may_be_int &= not (name == "pow" and type(y) is int and y < 0)
    if kind == "f" and name in _COMPARISONS:
        _check_comparison(x, y)
    raises = kind != "f" or not (_is_numpys(x) or _is_numpys(y))
    x, y = wide(x, kind), wide(y, kind)
    if name in ("truediv", "floordiv", "mod") and raises and not static_value(y):
        check(y != 0, lambda: ZeroDivisionError("division by zero"))
    if name in ("lshift", "rshift"):
        check(y >= 0, lambda: ValueError("negative shift count"))
        step = choose(y < _LONGEST_SHIFT, y, _LONGEST_SHIFT)
        rest = choose(y > step, 2, convert(1, y._dtype))  # One more step leaves only the sign.
        return weaken(x * 2**step * rest if name == "lshift" else x // 2**step // rest)
    result = getattr(operator, f"__{name}__")(x, y)
    if name == "pow" and kind == "f" and raises:
        fail_as(operator.pow, result, x, y)
    if may_be_int and name not in ("floordiv", "mod"):
        # An int would be exact. A fraction among the operands shows that this is none.
        warn_unless(
            ~(abs(result) >= _EXACT_FLOATS) | (x % 1 != 0) | (y % 1 != 0),
            "This number is an int on some paths, and is computed as a float, which may round.",
            "Make it an int on every path, or a float on every path.",
        )
    return note_other_classes(weaken(result), {int} if may_be_int else set())


def fail_as(function: Callable[..., Any], result: Tensor, *operands: Tensor) -> None:
    """Python's `function` raises where a tensor would become NaN or infinite."""

    def error(*arrays: np.ndarray) -> BaseException:
        function(*(array.item() for array in arrays))
        raise StagingError("This power is a complex number.\nTake it of a complex tensor instead.")

    is_fine = abs(result) < math.inf
    for x in operands:
        is_fine = is_fine | (x != x) | ((abs(x) == math.inf) & (result == result))
    check(is_fine, error, *operands)


def _check_comparison(x: Any, y: Any) -> None:
    """Python compares an int with a float exactly."""
    whole, other = (x, y) if kind_of(x) == "i" else (y, x)
    sizes = (abs(z) for z in (x, y) if not isinstance(z, Tensor))
    if kind_of(whole) == "i" and all(_EXACT_FLOATS <= size < math.inf for size in sizes):
        rounded = wide(whole, "f")
        _refuse_unless(
            (rounded != wide(other, "f")) | (wide(rounded, "i") == wide(whole, "i")),
            "This Python int is compared with a float, and is too large to be one exactly.",
            "Compare it with an int.",
        )


def _is_numpys(number: Any) -> bool:
    return any(issubclass(kind, np.generic) for kind in (type(number), *other_classes_of(number)))


def _may_be_int(number: Any) -> bool:
    return kind_of(number) != "f" or not other_classes_of(number).isdisjoint((bool, int))


def _binary(name: str, swapped: bool = False) -> Callable[[Any, Any], Any]:
    on_tensors = getattr(Tensor, f"__{'r' * swapped}{name}__", lambda x, y: NotImplemented)

    def method(self: WeakNumber, other: Any) -> Any:
        if kind_of(other) is None:
            return on_tensors(self, other)
        return _compute(name, other, self) if swapped else _compute(name, self, other)

    return method


def _unary(name: str) -> Callable[[Any], Any]:
    def method(self: WeakNumber) -> WeakNumber:
        result = weaken(getattr(operator, name)(wide(self, widest(kind_of(self), "i"))))
        is_mixed = kind_of(self) == "f" and _may_be_int(self)
        return note_other_classes(result, {int} if is_mixed else set())

    return method


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(WeakNumber, f"__{_name}__", _binary(_name))
    setattr(WeakNumber, f"__r{_name}__", _binary(_name, swapped=True))
for _name in _COMPARISONS:
    setattr(WeakNumber, f"__{_name}__", _binary(_name))
for _name in "neg pos abs invert".split():
    setattr(WeakNumber, f"__{_name}__", _unary(_name))
