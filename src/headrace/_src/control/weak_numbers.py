"""Python numbers whose values are only known at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, static_value

_WIDE = {"b": dtypes.bool_, "i": dtypes.int64, "u": dtypes.int64, "f": dtypes.float64}
_DEFAULTS = {"b": dtypes.bool_, "i": dtypes.int32, "f": dtypes.float32}
# NumPy's two default scalar types give way to a tensor's dtype just as Python's do.
_KINDS = {bool: "b", int: "i", float: "f", np.bool_: "b", np.int64: "i", np.float64: "f"}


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
            (value >= -(2**53)) & (value <= 2**53),
            "This Python int is a float on another path, and is too large to be one exactly.",
            "Make it an int on every path, or a float on every path.",
        )


def _compute(name: str, x: Any, y: Any) -> Tensor:
    kind = widest(kind_of(x), kind_of(y), "b" if name in ("and", "or", "xor") else "i")
    if name == "truediv" or (name == "pow" and type(y) is int and y < 0):
        kind = "f"
    if kind == "i":
        _check_integer_result(name, x, y)
    x, y = wide(x, kind), wide(y, kind)
    if name in ("truediv", "floordiv", "mod") and not static_value(y):
        check(y != 0, lambda: ZeroDivisionError("division by zero"))
    if name in ("lshift", "rshift"):
        return weaken(x * 2**y if name == "lshift" else x // 2**y)
    return weaken(getattr(operator, f"__{name}__")(x, y))


def _binary(name: str, swapped: bool = False) -> Callable[[Any, Any], Any]:
    on_tensors = getattr(Tensor, f"__{'r' * swapped}{name}__", lambda x, y: NotImplemented)

    def method(self: WeakNumber, other: Any) -> Any:
        if kind_of(other) is None:
            return on_tensors(self, other)
        return _compute(name, other, self) if swapped else _compute(name, self, other)

    return method


def _unary(name: str) -> Callable[[Any], Any]:
    apply = getattr(operator, name)
    return lambda self: weaken(apply(wide(self, widest(kind_of(self), "i"))))


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(WeakNumber, f"__{_name}__", _binary(_name))
    setattr(WeakNumber, f"__r{_name}__", _binary(_name, swapped=True))
for _name in "lt le gt ge eq ne".split():
    setattr(WeakNumber, f"__{_name}__", _binary(_name))
for _name in "neg pos abs invert".split():
    setattr(WeakNumber, f"__{_name}__", _unary(_name))
