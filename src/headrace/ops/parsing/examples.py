"""Parses `Example` and `SequenceExample` messages.

One pass over a batch finds every wanted key. Each feature is then decoded straight into its tensor.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace.core import dtypes
from headrace.core.dtypes import DType
from headrace.core.errors import DTypeError, ShapeError
from headrace.core.shapes import TensorShape
from headrace.core.sites import public
from headrace.ops.parsing import partitions
from headrace.ops.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    UniformRowLength,
    VarLenFeature,
)
from headrace.ops.parsing.raw import parsed
from headrace.ops.ragged import dense, splits
from headrace.ops.ragged.tensor import RaggedTensor, row_count
from headrace.ops.sparse.tensor import SparseTensor
from headrace.prims import parsing
from headrace.runtime.files import examples
from headrace.runtime.files.examples import SPAN
from headrace.runtime.files.wire import tag_of
from headrace.tensor import shaping
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.checks import check
from headrace.tensor.conversion import convert
from headrace.tensor.shaping import Dim

Features = Mapping[Any, Any]
_KINDS = {
    dtypes.string: examples.BYTES,
    dtypes.float32: examples.FLOATS,
    dtypes.int64: examples.INTEGERS,
}
_OF_EXAMPLES = (
    *(FixedLenFeature, FixedLenSequenceFeature),
    *(VarLenFeature, RaggedFeature, SparseFeature),
)
_OF_CONTEXTS = (FixedLenFeature, VarLenFeature, RaggedFeature)
_OF_LISTS = (FixedLenSequenceFeature, VarLenFeature, RaggedFeature)
_FEATURES, _FEATURE_LISTS = tag_of(1), tag_of(2)


def _index_keys(feature: SparseFeature) -> list[Any]:
    keys = feature.index_key
    return [keys] if isinstance(keys, str | bytes) else list(keys)


def _keys_read(features: Features, allowed: tuple[type, ...]) -> Iterator[Any]:
    for key, feature in features.items():
        if not isinstance(feature, allowed):
            names = ", ".join(kind.__name__ for kind in allowed)
            raise ValueError(f"Unsupported feature {key!r}: {feature!r}. Here it can be: {names}.")
        if isinstance(feature, SparseFeature):
            yield from (*_index_keys(feature), feature.value_key)
        elif isinstance(feature, RaggedFeature):
            yield feature.value_key or key
            yield from (x.key for x in feature.partitions if not isinstance(x, UniformRowLength))
        else:
            yield key


@functools.lru_cache(maxsize=64)
def _lookup(keys: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
    encoded = [key.encode() if isinstance(key, str) else bytes(key) for key in keys]
    index = np.array(examples.key_index(encoded), np.int64)
    return Tensor(np.array(encoded, object), dtypes.string), Tensor(index, dtypes.int64)


def _dtype_of(key: Any, dtype: Any) -> DType:
    found = dtypes.as_dtype(dtype)
    if found not in _KINDS:
        raise DTypeError(
            f"Feature {key!r} cannot be {found.name}: records hold int64, float32 and string. "
            "Parse it as one of those, then use `tf.cast`."
        )
    return found


def _shape_of(key: Any, shape: Any) -> list[int]:
    known = TensorShape(shape)
    if not known.is_fully_defined():
        raise ValueError(
            f"All dimensions of the shape of feature {key!r} must be known, and it is {known}. "
            "For a length that varies, use FixedLenSequenceFeature or RaggedFeature."
        )
    return [int(dim) for dim in known]


class _Spans:
    """Where the Feature messages of one key lie: one for each record, or for each step."""

    def __init__(self, records: Tensor, key: Any, spans: Tensor, count: Dim) -> None:
        self.records, self.key, self.spans, self.count = records, key, spans, count

    def _parsed(self, primitive: Any, dtype: DType, length: Dim, about: str, *rest: Any) -> Tensor:
        label = f"Feature: {self.key}{about}"
        return parsed(primitive, dtype, length, label, self.records, self.spans, *rest)

    def fixed(self, dtype: Any, shape: Any, default: Any, leading: Sequence[Dim]) -> Tensor:
        dtype, shape = _dtype_of(self.key, dtype), _shape_of(self.key, shape)
        size = math.prod(shape)
        if default is None:
            default = Tensor(np.empty(0, dtype.numpy), dtype)
        else:
            default = shaping.flatten(convert(default, dtype))
            if default.shape[0] not in (size, None):
                raise ShapeError(f"The default of {self.key!r} does not fill its shape, {shape}.")
        about = f" (data type: {dtype.name}, shape: {shape})"
        length = self.count * size
        flat = self._parsed(parsing.DecodeFixed, dtype, length, about, _KINDS[dtype], size, default)
        return shaping.reshape(flat, [*leading, *shape])

    def rows(self, dtype: Any = dtypes.int64) -> RaggedTensor:
        dtype = _dtype_of(self.key, dtype)
        kind, about = _KINDS[dtype], f" (data type: {dtype.name})"
        bounds = self._parsed(parsing.SplitValues, dtypes.int64, self.count + 1, about, kind)
        values = self._parsed(parsing.DecodeValues, dtype, splits.total(bounds), "", kind, bounds)
        return RaggedTensor(values, bounds)

    def steps(self, is_required: bool = False) -> tuple[_Spans, Tensor]:
        """Takes each message as a FeatureList. Gives its Features, and their row splits."""
        int64, required = dtypes.int64, convert(is_required)
        bounds = self._parsed(parsing.SplitSteps, int64, self.count + 1, " (a list)", required)
        count = splits.total(bounds)
        spans = self._parsed(parsing.LocateSteps, int64, SPAN * count, "")
        return _Spans(self.records, self.key, spans, count), bounds


def _locate(
    records: Tensor, features: Features, allowed: tuple[type, ...], tag: int, message: str
) -> dict[Any, _Spans]:
    keys = tuple(dict.fromkeys(_keys_read(features, allowed)))
    if not keys:
        return {}
    count = shaping.product(shaping.dims_of(records))
    words = SPAN * count
    table = _lookup(keys)
    spans = parsed(
        parsing.LocateFeatures, dtypes.int64, words * len(keys), message, records, *table, tag
    )
    return {
        key: _Spans(records, key, shaping.block_along(spans, 0, words * place, words), count)
        for place, key in enumerate(keys)
    }


def _as_records(serialized: TensorLike, is_single: bool) -> Tensor:
    records = convert(serialized, dtypes.string)
    if is_single and records.shape.rank is None:
        return shaping.as_shape(records, ())
    if shaping.rank_of(records) > (0 if is_single else 1):
        wanted = "a scalar" if is_single else "a scalar or a vector"
        raise ShapeError(f"Input serialized must be {wanted}, and has shape {records.shape}.")
    return records


def _ragged(key: Any, feature: RaggedFeature, spans_of: Callable[[Any], _Spans]) -> RaggedTensor:
    rows = spans_of(feature.value_key or key).rows(feature.dtype)
    return partitions.partitioned(rows, feature.partitions, lambda x: spans_of(x).rows(), key)


def _indexed_as(feature: RaggedFeature, rows: Any) -> Any:
    is_ragged = isinstance(rows, RaggedTensor)
    return rows.with_row_splits_dtype(feature.row_splits_dtype) if is_ragged else rows


def _sparse(rows: Any) -> SparseTensor:
    if isinstance(rows, RaggedTensor):
        return dense.to_sparse(rows)
    count = splits.length(rows)
    return SparseTensor(shaping.expand(shaping.iota(count), 1), rows, [count])


def _padded(rows: Any, default: Any = None) -> Tensor:
    return dense.to_dense(rows, default, None) if isinstance(rows, RaggedTensor) else rows


def _steps_of(key: Any, feature: FixedLenSequenceFeature, rows: RaggedTensor) -> RaggedTensor:
    """Each record's values, cut into steps of the feature's shape."""
    if not feature.allow_missing:
        raise ValueError(f"In an Example, FixedLenSequenceFeature {key!r} needs `allow_missing`.")
    shape = _shape_of(key, feature.shape)
    size = math.prod(shape)
    if size != 1:
        text = f"The number of values of feature {key!r} is not a multiple of its size, {size}."
        check(size > 0 and rows._splits % size == 0, text.replace("{", "{{").replace("}", "}}"))
    steps = shaping.reshape(rows._values, [row_count(rows._values) // size, *shape])
    return RaggedTensor(steps, rows._splits // size)


def _feature(key: Any, feature: Any, found: dict[Any, _Spans], leading: list[Dim]) -> Any:
    def unbatched(rows: RaggedTensor) -> Any:
        return rows if leading else rows._values

    if isinstance(feature, FixedLenFeature):
        return found[key].fixed(feature.dtype, feature.shape, feature.default_value, leading)
    if isinstance(feature, VarLenFeature):
        return _sparse(unbatched(found[key].rows(feature.dtype)))
    if isinstance(feature, RaggedFeature):
        return _indexed_as(feature, unbatched(_ragged(key, feature, found.__getitem__)))
    if isinstance(feature, FixedLenSequenceFeature):
        steps = _steps_of(key, feature, found[key].rows(feature.dtype))
        default = feature.default_value
        padding = None if default is None else shaping.reshape(convert(default, steps.dtype), [])
        return _padded(unbatched(steps), padding)
    indices = [found[each].rows() for each in _index_keys(feature)]
    rows = found[feature.value_key].rows(feature.dtype)
    columns, values, dims = partitions.merged(feature, indices, rows)
    first = 0 if leading else 1
    return SparseTensor(shaping.stack(columns[first:], 1), values, dims[first:])


def _parse(
    records: Tensor, features: Features, allowed: tuple[type, ...], message: str
) -> dict[Any, Any]:
    found, leading = (
        _locate(records, features, allowed, _FEATURES, message),
        shaping.dims_of(records),
    )
    return {key: _feature(key, features[key], found, leading) for key in sorted(features)}


def _parse_example(records: Tensor, features: Features) -> dict[Any, Any]:
    if not features:
        raise ValueError(f"`features` must name at least one feature, and is {features!r}.")
    return _parse(records, features, _OF_EXAMPLES, "Example")


def _parse_lists(records: Tensor, features: Features) -> tuple[dict[Any, Any], dict[Any, Tensor]]:
    found = _locate(records, features, _OF_LISTS, _FEATURE_LISTS, "SequenceExample")
    leading = shaping.dims_of(records)
    lists: dict[Any, Any] = {}
    lengths = {}

    def batched(steps: Any, bounds: Tensor) -> Any:
        return RaggedTensor(steps, bounds) if leading else steps

    for key, feature in sorted(features.items()):
        if isinstance(feature, VarLenFeature):
            steps, bounds = found[key].steps()
            lists[key] = _sparse(batched(steps.rows(feature.dtype), bounds))
        elif isinstance(feature, RaggedFeature):
            rows, bounds = _ragged_list(key, feature, found)
            lists[key] = _indexed_as(feature, batched(rows, bounds))
        else:
            if feature.default_value is not None:
                raise ValueError(f"Feature list {key!r} is padded with zeros: it has no default.")
            steps, bounds = found[key].steps(not feature.allow_missing)
            values = steps.fixed(feature.dtype, feature.shape, None, [steps.count])
            lists[key] = _padded(batched(values, bounds))
            lengths[key] = shaping.reshape(splits.lengths(bounds), leading)
    return lists, lengths


def _ragged_list(
    key: Any, feature: RaggedFeature, found: dict[Any, _Spans]
) -> tuple[RaggedTensor, Tensor]:
    value_key = feature.value_key or key
    values, bounds = found[value_key].steps()

    def steps_of(other_key: Any) -> _Spans:
        if other_key == value_key:
            return values
        steps, other_bounds = found[other_key].steps()
        check(other_bounds == bounds, "A partition has not as many steps as its values.")
        return steps

    return _ragged(key, feature, steps_of), bounds


def _parse_sequence(
    records: Tensor, context: Features | None, lists: Features | None
) -> tuple[dict[Any, Any], dict[Any, Any], dict[Any, Tensor]]:
    if not context and not lists:
        raise ValueError("`context_features` or `sequence_features` must name a feature.")
    known = _parse(records, context or {}, _OF_CONTEXTS, "SequenceExample")
    return known, *_parse_lists(records, lists or {})


@public
def parse_example(
    serialized: TensorLike, features: Features, example_names: Any = None, name: str | None = None
) -> dict[Any, Any]:
    """The `features` of one serialized `Example` or of a vector of them, by key."""
    return _parse_example(_as_records(serialized, False), features)


@public
def parse_single_example(
    serialized: TensorLike, features: Features, example_names: Any = None, name: str | None = None
) -> dict[Any, Any]:
    """The `features` of one serialized `Example`, by key."""
    return _parse_example(_as_records(serialized, True), features)


@public
def parse_sequence_example(
    serialized: TensorLike,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[Any, Any], dict[Any, Any], dict[Any, Tensor]]:
    """The context and the lists of `SequenceExample`s, and the lengths of the lists it padded."""
    return _parse_sequence(_as_records(serialized, False), context_features, sequence_features)


@public
def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The context and the feature lists of one serialized `SequenceExample`."""
    return _parse_sequence(_as_records(serialized, True), context_features, sequence_features)[:2]
