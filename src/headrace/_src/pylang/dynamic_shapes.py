"""`x.shape` where a dimension is only known at run time.

Such a dimension reads as None, as in TensorFlow. If a function then fails over a None, as
`count += batch.shape[0]` does, or uses one where a number would give another result, it is
traced again with each of them as a staged Python int. Once such a None has been passed on or
formatted, it cannot be told from others, and so the use of any None, or of its text, counts.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from headrace._src.control import weak_numbers
from headrace._src.core import trees
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import Site, user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.prims.layout import ShapeOf
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, marked
from headrace._src.tensor.trace import Trace, current

_T = TypeVar("_T")
_gave_none: weakref.WeakSet[Trace] = weakref.WeakSet()
_measuring: weakref.WeakSet[Trace] = weakref.WeakSet()
_passed_none: weakref.WeakKeyDictionary[Trace, Site] = weakref.WeakKeyDictionary()
_formatted_none: weakref.WeakSet[Trace] = weakref.WeakSet()
_may_retry: weakref.WeakSet[Trace] = weakref.WeakSet()


class _Doubt(TypeError):
    """A None is used that may be a dimension, where that would give no error."""

    def __init__(self, text: str, site: Site | None = None) -> None:
        super().__init__(text)
        self.site = site or user_site()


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

    def __repr__(self) -> str:
        return f"TensorShape({self._sizes})"

    def __str__(self) -> str:
        return str(tuple(self._sizes))

    def num_elements(self) -> Any:
        return _number(shaping.product(shaping.to_dims(self._sizes)))

    def concatenate(self, other: Any) -> TensorShape:
        return MeasuredShape([*self, *other])

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return MeasuredShape([*other, *self])


class MeasuredRank(TensorShape):
    """The static shape of a tensor of unknown rank, which is read from the tensor."""

    __slots__ = ("_sizes",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(None)
        self._sizes = bind(ShapeOf, tensor)

    @property
    def rank(self) -> Any:
        return _number(shaping.dims_of(self._sizes)[0])

    ndims = rank

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, slice) else _number(self._sizes[key])

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, TensorShape | list | tuple):
            return False
        if type(other) is MeasuredRank:
            raise _Doubt("Both ranks are None while tracing.")
        theirs = list(other)
        own = shaping.concat([self._sizes, shaping.zeros([len(theirs)], self._sizes.dtype)])
        tests = (_number(own[place]) == size for place, size in enumerate(theirs))
        return functools.reduce(operator.and_, tests, self.rank == len(theirs))

    def __ne__(self, other: object) -> Any:
        return (self == other) ^ True

    __hash__ = TensorShape.__hash__

    def __repr__(self) -> str:
        return marked(self._sizes, lambda sizes: repr(TensorShape(sizes.numpy())))

    def __str__(self) -> str:
        return marked(self._sizes, lambda sizes: str(TensorShape(sizes.numpy())))


def _number(dim: Any) -> Any:
    return weak_numbers.weaken(dim) if isinstance(dim, Tensor) else dim


def _traces() -> Iterator[Trace]:
    trace = current.trace
    while trace is not None:
        yield trace
        trace = trace.parent


def _measured(tensor: Any) -> TensorShape:
    if not isinstance(tensor, Operand):  # A ragged dimension is None in an eager run too.
        known = enumerate(tensor.shape)
        if hasattr(tensor, "nrows"):
            sizes = [tensor.nrows() if not at and size is None else size for at, size in known]
        else:
            sizes = [tensor.dense_shape[at] if size is None else size for at, size in known]
    elif tensor.shape.rank is None:
        return MeasuredRank(tensor._as_tensor())
    else:
        sizes = shaping.dims_of(tensor._as_tensor())
    return MeasuredShape(list(map(_number, sizes)))


class _View:
    """Takes a tensor's place in `x.name`."""

    def __init__(self, tensor: Operand) -> None:
        self.tensor = tensor

    def __getattribute__(self, name: str) -> Any:
        tensor = object.__getattribute__(self, "tensor")
        if name not in ("shape", "get_shape", "ndim"):
            return getattr(tensor, name)
        shape = tensor.shape
        if name == "ndim" and shape.rank is not None:
            return shape.rank
        is_measuring = any(trace in _measuring for trace in _traces())
        if is_measuring:
            shape = _measured(tensor)
        elif current.trace is not None and current.trace in _may_retry:
            _gave_none.add(current.trace)
        return shape if name == "shape" else shape.rank if name == "ndim" else lambda: shape


def viewed(tensor: Operand) -> Any:
    shape = tensor._type.shape
    is_open = isinstance(tensor, Tensor) if shape is None else None in shape
    return _View(tensor) if is_open else tensor


def viewed_composite(value: Any) -> Any:
    """The same for a ragged or a sparse tensor."""
    is_ragged, is_sparse = (hasattr(type(value), name) for name in ("nrows", "with_values"))
    shape = getattr(value, "shape", None) if is_ragged or is_sparse else None
    if type(shape) is not TensorShape or shape.rank is None:
        return value
    return _View(value) if None in shape.as_list()[: 1 if is_ragged else None] else value


def dimension(value: Any) -> Any:
    """A number in a comparison or a slice, where a None would pass without an error."""
    if value is None and current.trace in _gave_none:
        _doubt()
    return value


def _doubt(site: Site | None = None) -> None:
    if not any(birth.is_pending for trace in _traces() for birth in trace.births):
        raise _Doubt("This dimension is None while tracing. Use `tf.shape(x)[0]`.", site)


def passed_on(value: Any) -> Any:
    """A dimension that goes where the rewriter cannot follow it."""
    if current.trace and current.trace in _gave_none and (value is None or _is_open(value)):
        _passed_none[current.trace] = user_site()
    return value


def given_back(value: Any) -> Any:
    """What a `return` statement computes."""
    if value is None:
        note_use([value])
    return value


def note_formatting(values: Iterable[Any]) -> None:
    if current.trace and current.trace in _gave_none:
        if any(_is_open(x) or (x is None and current.trace in _passed_none) for x in values):
            _formatted_none.add(current.trace)


def note_use(values: Iterable[Any]) -> None:
    """For values that decide a result: a condition, or the arguments of an op or a library."""
    for trace in _traces() if _passed_none or _formatted_none else ():
        if trace in _passed_none and any(value is None for value in values):
            _doubt(_passed_none[trace])  # This None may have nothing to do with a shape.
        if trace in _formatted_none:
            leaves = trees.flatten(list(values), composites=False)[0]
            if any(type(x) is str and ("None" in x or "<unknown>" in x) for x in leaves):
                _doubt()


def printed(shape: TensorShape) -> str:
    """The text of a shape that compiled code is to show."""
    note_formatting([shape])
    note_use([text := repr(shape)])
    return text


def note_result(result: Any) -> None:
    """For what a function returns, in which a list of ints and Nones may be a shape."""
    if result is not None and current.trace in _gave_none:
        note_use(trees.flatten(result, composites=False)[0])
        if _holds_open_list(result):
            _doubt()


def _holds_open_list(value: Any) -> bool:
    if type(value) not in (list, tuple, dict):
        return False
    parts = value.values() if type(value) is dict else value
    return _is_open(value) or any(map(_holds_open_list, parts))


def looked_up(key: Any) -> None:
    """For what is sought in a dict or a set. To put it there is only to keep it."""
    if key is None:
        note_use([key])
    elif type(key) is tuple and current.trace in _gave_none and _is_open(key):
        _doubt()


def compared(shape: Any, other: Any) -> None:
    """For `shape == other`. A None that is written out asks about the static shape."""
    if current.trace in _gave_none and isinstance(other, TensorShape | list | tuple):
        is_written = isinstance(other, list | tuple) and any(size is None for size in other)
        if _is_open(shape) and not is_written:
            dimension(None)


def searched(item: Any, container: Any) -> None:
    """For `item in container`."""
    if isinstance(container, dict | set | frozenset):
        looked_up(item)
    if current.trace in _gave_none and isinstance(container, TensorShape | list | tuple | range):
        if item is None:
            if not isinstance(container, TensorShape) and {*map(type, container)} == {int}:
                dimension(None)
        elif type(item) is int and _is_open(container):
            dimension(None)


def _is_open(shape: Any) -> bool:
    if type(shape) is TensorShape:
        return not shape.is_fully_defined()
    kinds = {*map(type, shape)} if type(shape) in (list, tuple) else set()
    return kinds - {int} == {type(None)}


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
        doubt = error.site if isinstance(error, _Doubt) else None

    def successor() -> Trace:
        again = new_trace()
        again.births, again.makes_local_variables = trace.births, trace.makes_local_variables
        return again

    _measuring.add(again := successor())
    try:
        return run(again)
    except Exception:
        if doubt is None:
            raise
    warn(
        "A dimension that is only known at run time is None here, unlike in an eager run.",
        "Use `tf.shape(x)[0]` for its value, or `is None` to ask whether it is known.",
        site=doubt,
    )
    return run(successor())  # The function needs its Nones, as it may under TensorFlow.
