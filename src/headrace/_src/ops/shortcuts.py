"""Composite ops on small eager arrays, as a few NumPy calls. See `mapping.quickly`.

Each gives the bits that the composition would. For arguments that it does not cover it raises
ValueError, TypeError or IndexError, and the composition then serves the call or words the error.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.shapes import MAX_RANK
from headrace._src.prims.reductions import COMBINERS
from headrace._src.tensor.binding import plain_array

Array = np.ndarray
_LONGEST_ROW = 256  # Longer ones have better algorithms than a whole sort.
_WHOLE, _BACKWARDS = slice(None), slice(None, None, -1)
_MATRIX_PRODUCT = re.compile(r"([a-z]*)([a-z])([a-z]),\1\3([a-z])->\1\2\4")
_sum: Any = np.add.reduce
_max: Any = np.maximum.reduce


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError


def _array(value: Any, kinds: str) -> Array:
    array = plain_array(value)
    if array is None or array.dtype.kind not in kinds:
        raise TypeError
    return array


def _ints(values: Any, count: int | None = None) -> Sequence[int]:
    _require(type(values) in (list, tuple) and count in (None, len(values)))
    _require({*map(type, values)} == {int})
    return values


@functools.lru_cache(maxsize=256)
def _counting(stop: int, step: int = 1) -> Array:
    return np.arange(0, stop, step)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - _max(x, axis, None, None, True))
    return powers * np.reciprocal(_sum(powers, axis, None, None, True))


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - _max(x, axis, None, None, True)
    return shifted - np.log(_sum(np.exp(shifted), axis, None, None, True))


def sparse_cross_entropy(logits: Array, labels: Any) -> Array:
    classes = _array(labels, "i")
    _require(logits.ndim == 2 and classes.shape == logits.shape[:1] and min(classes.tolist()) >= 0)
    shifted = logits - _max(logits, 1, None, None, True)
    return np.log(_sum(np.exp(shifted), 1)) - shifted[_counting(len(logits)), classes]


def top_k(x: Array, k: int, index_type: np.dtype) -> tuple[Array, Array]:
    length = x.shape[-1]
    _require(type(k) is int and 0 <= k <= length <= _LONGEST_ROW and x.ndim <= 2)
    places = (-x if x.dtype.kind == "f" else ~x).argsort(-1, "stable")[..., :k]
    flat = places if x.ndim == 1 else places + _counting(x.size, length)[:, None]
    return x.take(flat), places.astype(index_type)


def unique(x: Array, index_type: np.dtype) -> tuple[Array, Array]:
    _require(x.ndim == 1 and x.size < 128)
    seen: dict[int, int] = {}
    numbers = [seen.setdefault(value, len(seen)) for value in x.tolist()]
    return np.array([*seen], x.dtype), np.array(numbers, index_type)


def segment_sum(x: Array, segment_ids: Any, count: int | None) -> Array:
    """Without a `count`, the ids must be sorted."""
    ids = _array(segment_ids, "i")
    _require(ids.ndim == 1 and ids.shape == x.shape[:1])
    listed = ids.tolist()
    _require(min(listed) >= 0 and (type(count) is int or listed == sorted(listed)))
    totals = np.zeros((listed[-1] + 1 if count is None else count, *x.shape[1:]), x.dtype)
    np.add.at(totals, ids, x)
    return totals


def _key(indices: Any) -> tuple[Array, ...]:
    """NumPy refuses an index that is too large, but not a negative one."""
    tuples = _array(indices, "i")
    _require(tuples.ndim == 2 and tuples.size < _LONGEST_ROW and min(tuples.ravel().tolist()) >= 0)
    columns = tuples.T.astype(np.intp)
    return tuple([columns[axis] for axis in range(len(columns))])


def gather_nd(x: Array, indices: Any) -> Array:
    return x[_key(indices)]


def scatter_nd(x: Array, indices: Any, updates: Any, combine: str) -> Array:
    key, values, result = _key(indices), _array(updates, "iuf"), x.copy()
    _require(values.dtype == x.dtype and values.shape == (len(key[0]), *x.shape[len(key) :]))
    if combine == "set":
        result[key] = values
    else:
        getattr(np, COMBINERS[combine].ufunc).at(result, key, values)
    return result


def one_hot(indices: Array, depth: int) -> Array:
    _require(type(depth) is int and 0 <= depth <= 4096 and indices.ndim < MAX_RANK)
    return (indices[..., None] == _counting(depth)).astype(np.float32)


def where(x: Array, condition: Any, y: Any) -> Array:
    other = _array(y, "biuf")
    _require(other.dtype == x.dtype)
    return np.where(_array(condition, "b"), x, other)


def true_places(mask: Array) -> Array:
    _require(mask.ndim == 1)
    return mask.nonzero()[0].astype(np.int64, copy=False)[:, None]


def reverse(x: Array, axes: Any) -> Array:
    key = [_WHOLE] * x.ndim
    for axis in _ints(axes):
        _require(key[axis] is _WHOLE)
        key[axis] = _BACKWARDS
    return x[tuple(key)]


def tile(x: Array, multiples: Any) -> Array:
    _require(0 < min(_ints(multiples, x.ndim)) and max(multiples) <= 8)
    for axis, count in enumerate(multiples):
        x = x.view() if count == 1 else np.concatenate([x] * count, axis)
    return x


def pad_with_zeros(x: Array, paddings: Any) -> Array:
    _require(type(paddings) in (list, tuple))
    dims, key = [], []
    for dim, (before, after) in zip(x.shape, paddings, strict=True):
        _require(type(before) is type(after) is int and before >= 0 <= after)
        dims.append(before + dim + after)
        key.append(slice(before, before + dim))
    result = np.zeros(dims, x.dtype)
    result[tuple(key)] = x
    return result


def join_strings(inputs: Sequence[Any], separator: bytes) -> Array | None:
    """For a few strings in tensors of one shape. Called directly, it gives None for the rest."""
    rows, shapes = [], set()
    for part in inputs:
        array = plain_array(part)
        if array is None or part._dtype is not dtypes.string or array.size > _LONGEST_ROW:
            return None
        rows.append(array.ravel().tolist())
        shapes.add(array.shape)
    if len(shapes) != 1:
        return None
    return np.array([*map(separator.join, zip(*rows, strict=True))], object).reshape(shapes.pop())


@functools.lru_cache(maxsize=256)
def _product_rank(equation: str) -> int | None:
    found = _MATRIX_PRODUCT.fullmatch(equation)
    letters = "".join(found.groups()) if found else ""
    return len(letters) - 1 if found and len(set(letters)) == len(letters) else None


def einsum(a: Array, equation: str, second: Any) -> Array:
    """For an equation that spells out a plain matrix product."""
    b = _array(second, "f")
    _require(a.ndim == b.ndim == _product_rank(equation))
    _require(a.dtype == b.dtype and a.shape[:-2] == b.shape[:-2])
    return a @ b
