"""The common distributions, each a pure function of a key.

They are marked `public` so that a shape of unknown length is served here, after the key is taken.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.indexing import where
from headrace._src.ops.sorting import argsort, searchsorted
from headrace._src.prims.arithmetic import FloorMod
from headrace._src.prims.indexing import Gather
from headrace._src.prims.random import LOWEST_LOG_ODDS, Odds, Random
from headrace._src.prims.reductions import Cumulate, Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert, optional_dtype
from headrace._src.tensor.shaping import Dim, dims_of, rank_of, to_dims


def draw(key: Tensor, dims: Sequence[Dim], distribution: str, dtype: DType) -> Tensor:
    """The first members of a key's sequence, in row-major order."""
    counters = shaping.iota(shaping.product(dims)) if dims else convert(0, dtypes.int64)
    flat = bind(Random, key, counters, distribution=distribution, dtype=dtype)
    return flat if len(dims) <= 1 else shaping.reshape(flat, dims)


def float_dtype(dtype: Any) -> DType:
    found = dtypes.as_dtype(dtype)
    if not found.is_floating:
        raise DTypeError(f"This distribution needs a float dtype, and got {found.name}.")
    return found


def _is_number(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


@public
def uniform(key: Tensor, shape: Any, minval: TensorLike, maxval: TensorLike, dtype: Any) -> Tensor:
    dtype, dims = dtypes.as_dtype(dtype), to_dims(shape)
    if dtype.is_integer:
        return _uniform_integers(key, dims, minval, maxval, dtype)
    unit = draw(key, dims, "uniform", float_dtype(dtype))
    maxval = 1 if maxval is None else maxval
    if _is_number(minval, 0):
        return unit if _is_number(maxval, 1) else unit * convert(maxval, dtype)
    low = convert(minval, dtype)
    return unit * (convert(maxval, dtype) - low) + low


def _uniform_integers(
    key: Tensor, dims: list[Dim], minval: TensorLike, maxval: TensorLike, dtype: DType
) -> Tensor:
    words = draw(key, dims, "words", dtypes.uint64)
    if minval is None and maxval is None:
        return cast(words, dtype)
    if minval is None or maxval is None:
        raise ValueError(
            f"Random integers of {dtype.name} need both `minval` and `maxval`, as in `maxval=10`."
        )
    low, high = (shaping.as_shape(convert(bound, dtype), ()) for bound in (minval, maxval))
    ordered: Any = low < high
    if not all(type(dim) is int and dim > 0 for dim in dims):
        ordered = ordered | (shaping.product(dims) == 0)
    check(ordered, "Need minval < maxval, and got {} >= {}.", low, high)
    # With 64 bits to a word, the bias of a remainder is at most `span / 2**64`.
    span = cast(high, dtypes.uint64) - cast(low, dtypes.uint64)
    return cast(bind(FloorMod, words, span), dtype) + low


@public
def normal(
    key: Tensor,
    shape: Any,
    mean: TensorLike,
    stddev: TensorLike,
    dtype: Any,
    distribution: str = "normal",
) -> Tensor:
    dtype = float_dtype(dtype)
    result = draw(key, to_dims(shape), distribution, dtype)
    if not _is_number(stddev, 1):
        result = result * convert(stddev, dtype)
    return result if _is_number(mean, 0) else result + convert(mean, dtype)


@public
def categorical(key: Tensor, logits: TensorLike, num_samples: TensorLike, dtype: Any) -> Tensor:
    dtype = optional_dtype(dtype) or dtypes.int64
    if dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"Classes must be int32 or int64, and not {dtype.name}.")
    logits = convert(logits)
    logits._type.require("iuf", "categorical")
    if rank_of(logits) != 2:
        raise ShapeError(f"The logits must have shape [batch, classes], not {logits.shape}.")
    batch, classes = dims_of(logits)
    check_shape(classes > 0, "There must be at least one class.")
    if logits.dtype is not dtypes.float64:
        logits = cast(logits, dtypes.float32)
    # As in TensorFlow, a class whose logit is not finite is never drawn.
    logits = where(logits < math.inf, logits, -math.inf)
    largest = shaping.expand(bind(Reduce, logits, axes=(1,), kind="max"), 1)
    gaps = cast(logits - largest, dtypes.float32)
    matters = gaps > LOWEST_LOG_ODDS
    odds = where(matters, bind(Odds, where(matters, gaps, 0)), 0)
    totals = bind(Cumulate, cast(odds, dtypes.float64), axis=1, kind="sum")
    units = draw(key, [batch, shaping.to_dim(num_samples)], "uniform", dtypes.float64)
    return searchsorted(totals, units * totals[:, -1:], side="right", out_type=dtype)


@public
def shuffle(key: Tensor, value: TensorLike) -> Tensor:
    x = convert(value)
    if not rank_of(x):
        return x.__copy__()
    ranks = cast(draw(key, dims_of(x)[:1], "words", dtypes.uint64), dtypes.int64)
    return bind(Gather, x, argsort(ranks), axis=0)
