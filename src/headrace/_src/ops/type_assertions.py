"""Assertions about dtypes and shapes. What is known while tracing is checked then."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.assertions import summary
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.prims.layout import ShapeOf
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dims_of, rank_of, to_dim, to_dims


def _prefix(message: str | None) -> str:
    return f"{message}.  " if message else ""


def _require(
    ok: Any,
    message: str | None,
    text: str,
    *sizes: Dim,
    data: Sequence[TensorLike] = (),
    summarize: int | None = None,
) -> None:
    """`text` has a `{}` for each size. The user's `data` is shown below it."""
    count = len(sizes)

    def error(*found: Any) -> ShapeError:
        shown = [summary(array, summarize) for array in found[count:]]
        return ShapeError("\n".join([_prefix(message) + text.format(*found[:count]), *shown]))

    if ok is False and not data and all(type(size) is int for size in sizes):
        raise error(*sizes)
    check(ok, error, *sizes, *data)


def _dims(value: Any) -> list[Dim]:
    return list(value._dims) if isinstance(value, SparseTensor) else dims_of(convert(value))


def _dtype(value: Any) -> DType:
    return (value if isinstance(value, RaggedTensor | SparseTensor) else convert(value)).dtype


def _rank(value: Any) -> Dim:
    if isinstance(value, RaggedTensor | SparseTensor):
        return value.shape.rank
    x = convert(value)
    return dims_of(bind(ShapeOf, x))[0] if x._value.shape is None else rank_of(x)


@public
def assert_rank(
    x: TensorLike, rank: TensorLike, message: str | None = None, name: str | None = None
) -> None:
    """Raises unless `x` has this rank."""
    found, wanted = _rank(x), to_dim(rank)
    _require(found == wanted, message, "Tensor must have rank {}. Received rank {}.", wanted, found)


@public
def assert_rank_at_least(
    x: TensorLike, rank: TensorLike, message: str | None = None, name: str | None = None
) -> None:
    """Raises unless `x` has this rank or a higher one."""
    found, least = _rank(x), to_dim(rank)
    text = "Tensor must have rank at least {}. Received rank {}."
    _require(found >= least, message, text, least, found)


@public
def assert_rank_in(
    x: TensorLike, ranks: TensorLike, message: str | None = None, name: str | None = None
) -> None:
    """Raises unless `x` has one of these ranks."""
    found, allowed = _rank(x), to_dims(ranks)
    ok = functools.reduce(operator.or_, (found == rank for rank in allowed), False)
    text = f"Tensor must have rank in ({', '.join(['{}'] * len(allowed))}). Received rank {{}}."
    _require(ok, message, text, *allowed, found)


@public
def assert_scalar(tensor: TensorLike, message: str | None = None, name: str | None = None) -> None:
    """Raises unless the tensor has rank 0."""
    found = _rank(tensor)
    _require(found == 0, message, "Expected scalar shape. Received rank {}.", found)


def _described_dims(x: Any, sizes: list[Any], message: str | None) -> list[tuple[Dim, Any]]:
    """Pairs each size with its dimension. A scalar and a vector of one stand for each other."""
    dims = _dims(x) or [1]
    if sizes and (sizes[0] is ... or (isinstance(sizes[0], str) and sizes[0] == "*")):
        sizes = sizes[1:]
        dims = dims[max(len(dims) - len(sizes), 0) :]
    else:
        sizes = sizes or [1]
    text = "Tensor must have rank {}. Received rank {}."
    _require(len(dims) == len(sizes), message, text, len(sizes), _rank(x))
    return list(zip(dims, sizes, strict=True))


@public
def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> None:
    """Checks pairs of a tensor and its sizes, as in `[(x, ("N", 3)), (y, (..., "N"))]`.

    A size is a number, None or "." for any, or a name that must mean one size throughout.
    """
    named: dict[Any, Dim] = {}
    for number, (value, sizes) in enumerate(shapes.items() if isinstance(shapes, dict) else shapes):
        if sizes is None:
            continue
        for dim, size in _described_dims(value, list(sizes), message):
            if size is None or (isinstance(size, str) and size == "."):
                continue
            if isinstance(size, str) and not size.isdigit():
                wanted, what = named.setdefault(size, dim), f"dimension {size}"
            else:
                wanted, what = to_dim(int(size) if isinstance(size, str) else size), "a dimension"
            text = f"In tensor {number}, {what} must have size {{}}. Received size {{}}."
            _require(
                dim == wanted, message, text, wanted, dim, data=data or (), summarize=summarize
            )


@public
def assert_type(
    tensor: TensorLike, tf_type: Any, message: str | None = None, name: str | None = None
) -> None:
    """Raises TypeError unless the tensor has this dtype."""
    found, wanted = _dtype(tensor), dtypes.as_dtype(tf_type)
    if found is not wanted:
        raise DTypeError(f"{_prefix(message)}Tensor must be of type {wanted!r}; got {found!r}.")


@public
def assert_integer(x: TensorLike, message: str | None = None, name: str | None = None) -> None:
    """Raises TypeError unless `x` has an integer dtype."""
    found = _dtype(x)
    if not found.is_integer:
        raise DTypeError(f"{_prefix(message)}Expected an integer type; got {found!r}.")


@public
def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """Returns the one float dtype of the tensors and `dtype`, or float32 if none is given."""
    found = [] if dtype is None else [dtypes.as_dtype(dtype)]
    first, *others = found + [x.dtype for x in tensors or () if x is not None] or [dtypes.float32]
    if not first.is_floating or any(other is not first for other in others):
        raise DTypeError(f"Expected one floating point type, and got {[first, *others]}.")
    return first


@public
def is_numeric_tensor(tensor: Any) -> bool:
    """Returns whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor._dtype.is_numeric
