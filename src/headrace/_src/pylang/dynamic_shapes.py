"""`x.shape` where a dimension is only known at run time.

Such a dimension reads as None, as in TensorFlow. If a function then fails over a None, as
`count += batch.shape[0]` does, or uses one where a number would give another result, it is
traced again with each of them as a staged Python int.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from headrace._src.control import weak_numbers
from headrace._src.core.shapes import TensorShape
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.trace import Trace, current

_T = TypeVar("_T")
_gave_none: weakref.WeakSet[Trace] = weakref.WeakSet()
_measuring: weakref.WeakSet[Trace] = weakref.WeakSet()


_may_retry: weakref.WeakSet[Trace] = weakref.WeakSet()


class _Doubt(TypeError):
    """A None is used that may be a dimension, where that would give no error."""


class MeasuredShape(TensorShape):
    """A tensor's static shape, whose unknown dimensions are read from the tensor."""

    __slots__ = ("_sizes",)

    def __init__(self, sizes: list[Any]) -> None:
        super().__init__([size if type(size) is int else None for size in sizes])
        self._sizes = sizes

    def as_list(self) -> list[Any]:
        return list(self._sizes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sizes)

    def __getitem__(self, key: Any) -> Any:
        return MeasuredShape(self._sizes[key]) if isinstance(key, slice) else self._sizes[key]

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, TensorShape | list | tuple):
            return False
        theirs = list(other)
        if len(theirs) != len(self._sizes) or any(size is None for size in theirs):
            return super().__eq__(other)
        tests = (a == b for a, b in zip(self._sizes, theirs, strict=True))
        return functools.reduce(operator.and_, tests, True)

    def __ne__(self, other: object) -> Any:
        return (self == other) ^ True

    __hash__ = TensorShape.__hash__

    def num_elements(self) -> Any:
        return _number(shaping.product(shaping.to_dims(self._sizes)))

    def concatenate(self, other: Any) -> TensorShape:
        return MeasuredShape([*self, *other])

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return MeasuredShape([*other, *self])


def _number(dim: Any) -> Any:
    return weak_numbers.weaken(dim) if isinstance(dim, Tensor) else dim


def _traces() -> Iterator[Trace]:
    trace = current.trace
    while trace is not None:
        yield trace
        trace = trace.parent


class _View:
    """Takes a tensor's place in `x.name`."""

    def __init__(self, tensor: Operand) -> None:
        self.tensor = tensor

    def __getattribute__(self, name: str) -> Any:
        tensor = object.__getattribute__(self, "tensor")
        if name not in ("shape", "get_shape"):
            return getattr(tensor, name)
        shape = tensor.shape
        if any(trace in _measuring for trace in _traces()):
            shape = MeasuredShape(list(map(_number, shaping.dims_of(tensor._as_tensor()))))
        elif current.trace is not None and current.trace in _may_retry:
            _gave_none.add(current.trace)
        return shape if name == "shape" else lambda: shape


def viewed(tensor: Operand) -> Any:
    return _View(tensor) if None in (tensor._type.shape or ()) else tensor


def dimension(value: Any) -> Any:
    """A number in a comparison or a slice, where a None would pass without an error."""
    if value is None and current.trace in _gave_none:
        if not any(birth.is_pending for trace in _traces() for birth in trace.births):
            raise _Doubt("This dimension is None while tracing. Use `tf.shape(x)[0]`.")
    return value


def compared(shape: Any, other: Any) -> None:
    """For `shape == other`. A None that is written out asks about the static shape."""
    is_written = isinstance(other, list | tuple) and any(size is None for size in other)
    if type(shape) is TensorShape and shape.rank and None in shape.as_list() and not is_written:
        dimension(None)


def _is_about_none(error: BaseException) -> bool:
    return isinstance(error, TypeError | ValueError) and "None" in str(error)


def calls_for_measuring(error: BaseException) -> bool:
    """Whether an error may be the doing of a dimension that read as None."""
    return any(trace in _gave_none for trace in _traces()) and _is_about_none(error)


def with_second_try(run: Callable[[Trace], _T], trace: Trace, new_trace: Callable[[], Trace]) -> _T:
    """`run(trace)`, or, if an unknown dimension made that fail, `run` of a measuring trace."""
    _may_retry.add(trace)
    try:
        return run(trace)
    except (TypeError, ValueError) as error:
        if trace not in _gave_none or not _is_about_none(error):
            raise
        if any(birth.is_pending for birth in trace.births):
            raise  # Only this trace would give those Variables their values.
        is_doubt = isinstance(error, _Doubt)

    def successor() -> Trace:
        again = new_trace()
        again.births, again.makes_local_variables = trace.births, trace.makes_local_variables
        return again

    _measuring.add(again := successor())
    try:
        return run(again)
    except (TypeError, ValueError):
        if not is_doubt:
            raise
    return run(successor())  # The function needs its Nones, as it may under TensorFlow.
