"""Parses `Example` and `SequenceExample` messages."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.parsing import partitions
from headrace._src.ops.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    UniformRowLength,
    VarLenFeature,
)
from headrace._src.ops.parsing.spans import Features, Fixed, Spans, locate, shape_of
from headrace._src.ops.ragged import dense, splits
from headrace._src.ops.ragged.tensor import RaggedTensor, row_count
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.runtime.files.wire import tag_of
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim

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


def _as_records(serialized: TensorLike, is_single: bool) -> Tensor:
    records = convert(serialized, dtypes.string)
    if is_single and records.shape.rank is None:
        return shaping.as_shape(records, ())
    if shaping.rank_of(records) > (0 if is_single else 1):
        wanted = "a scalar" if is_single else "a scalar or a vector"
        raise ShapeError(f"Input serialized must be {wanted}, and has shape {records.shape}.")
    return records


def _ragged(key: Any, feature: RaggedFeature, spans_of: Callable[[Any], Spans]) -> RaggedTensor:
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
    shape = shape_of(key, feature.shape)
    size = math.prod(shape)
    if size != 1:
        text = f"The number of values of feature {key!r} is not a multiple of its size, {size}."
        check(size > 0 and rows._splits % size == 0, text.replace("{", "{{").replace("}", "}}"))
    steps = shaping.reshape(rows._values, [row_count(rows._values) // size, *shape])
    return RaggedTensor(steps, rows._splits // size)


def _varying(key: Any, feature: Any, found: Spans, leading: list[Dim]) -> Any:
    def unbatched(rows: RaggedTensor) -> Any:
        return rows if leading else rows._values

    if isinstance(feature, VarLenFeature):
        return _sparse(unbatched(found.of(key).rows(feature.dtype)))
    if isinstance(feature, RaggedFeature):
        return _indexed_as(feature, unbatched(_ragged(key, feature, found.of)))
    if isinstance(feature, FixedLenSequenceFeature):
        steps = _steps_of(key, feature, found.of(key).rows(feature.dtype))
        default = feature.default_value
        padding = None if default is None else shaping.reshape(convert(default, steps.dtype), [])
        return _padded(unbatched(steps), padding)
    indices = [found.of(each).rows() for each in _index_keys(feature)]
    rows = found.of(feature.value_key).rows(feature.dtype)
    columns, values, dims = partitions.merged(feature, indices, rows)
    first = 0 if leading else 1
    return SparseTensor(shaping.stack(columns[first:], 1), values, dims[first:])


def _parse(
    records: Tensor, features: Features, allowed: tuple[type, ...], message: str
) -> dict[Any, Any]:
    keys = list(_keys_read(features, allowed))
    groups: dict[Fixed, dict[Any, Any]] = {}
    for key, feature in features.items():
        if isinstance(feature, FixedLenFeature):
            groups.setdefault(Fixed.of(key, feature), {})[key] = feature
    found = locate(records, itertools.chain(*groups.values(), keys), _FEATURES, message)
    leading = shaping.dims_of(records)
    fixed: dict[Any, Tensor] = {}
    for form, group in groups.items():
        tensors = found.of(next(iter(group)), len(group)).fixed(form, group, leading)
        fixed.update(zip(group, tensors, strict=True))
    return {
        key: fixed[key] if key in fixed else _varying(key, features[key], found, leading)
        for key in sorted(features)
    }


def _parse_example(records: Tensor, features: Features) -> dict[Any, Any]:
    if not features:
        raise ValueError(f"`features` must name at least one feature, and is {features!r}.")
    return _parse(records, features, _OF_EXAMPLES, "Example")


@noted("feature_lists")
def _parse_lists(records: Tensor, features: Features) -> tuple[dict[Any, Any], dict[Any, Tensor]]:
    found = locate(records, _keys_read(features, _OF_LISTS), _FEATURE_LISTS, "SequenceExample")
    leading = shaping.dims_of(records)
    lists: dict[Any, Any] = {}
    lengths = {}

    def batched(steps: Any, bounds: Tensor) -> Any:
        return RaggedTensor(steps, bounds) if leading else steps

    for key, feature in sorted(features.items()):
        if isinstance(feature, VarLenFeature):
            steps, bounds = found.of(key).steps()
            lists[key] = _sparse(batched(steps.rows(feature.dtype), bounds))
        elif isinstance(feature, RaggedFeature):
            rows, bounds = _ragged_list(key, feature, found)
            lists[key] = _indexed_as(feature, batched(rows, bounds))
        else:
            if feature.default_value is not None:
                raise ValueError(f"Feature list {key!r} is padded with zeros: it has no default.")
            steps, bounds = found.of(key).steps(not feature.allow_missing)
            (values,) = steps.fixed(Fixed.of(key, feature), {}, [steps.size])
            lists[key] = _padded(batched(values, bounds))
            lengths[key] = shaping.reshape(splits.lengths(bounds), leading)
    return lists, lengths


def _ragged_list(key: Any, feature: RaggedFeature, found: Spans) -> tuple[RaggedTensor, Tensor]:
    value_key = feature.value_key or key
    values, bounds = found.of(value_key).steps()

    def steps_of(other_key: Any) -> Spans:
        if other_key == value_key:
            return values
        steps, other_bounds = found.of(other_key).steps()
        check(other_bounds == bounds, "A partition has not as many steps as its values.")
        return steps

    return _ragged(key, feature, steps_of), bounds


def _parse_sequence(
    records: Tensor, context: Features | None, lists: Features | None
) -> tuple[dict[Any, Any], dict[Any, Any], dict[Any, Tensor]]:
    if not context and not lists:
        raise ValueError("`context_features` or `sequence_features` must name a feature.")
    known = _parse(records, context, _OF_CONTEXTS, "SequenceExample") if context else {}
    return known, *(_parse_lists(records, lists) if lists else ({}, {}))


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
