"""Entries that parse `Example` and `SequenceExample` messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.core.errors import UnimplementedError
from headrace._src.core.shapes import Shape
from headrace._src.ops.parsing import examples
from headrace._src.ops.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from headrace._src.raw_ops.sparse import by_part
from headrace._src.raw_ops.table import entry
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import static_value

DTypes = Sequence[DType]


def _known(vector: Tensor) -> list[Any]:
    array = static_value(vector)
    if array is None:
        raise UnimplementedError("The keys of the features to parse must be constants.")
    return [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]


def _dense(default: Tensor, shape: Shape) -> Any:
    if shape[:1] == (None,):
        return FixedLenSequenceFeature(shape[1:], default.dtype, True, default)
    is_required = default.shape.num_elements() == 0 and 0 not in shape
    return FixedLenFeature(shape, default.dtype, None if is_required else default)


def _parsed(parse: Any, keys: Tensor, features: Any) -> list[Any]:
    """The tensor of each feature. A key may also occur among those of another kind."""
    named = dict(zip(_known(keys), features, strict=True))
    found = parse(named) if named else {}
    return [found[key] for key in named]


def _sparse(parse: Any, keys: Tensor, types: DTypes) -> list[list[Tensor]]:
    return by_part(_parsed(parse, keys, map(VarLenFeature, types)))


def _ragged(parse: Any, keys: Tensor, types: DTypes, split_types: DTypes) -> list[Any]:
    pairs = zip(types, split_types, strict=True)
    return _parsed(parse, keys, [RaggedFeature(a, row_splits_dtype=b) for a, b in pairs])


def _as_batch(records: Tensor) -> Tensor:
    return records if records.shape.rank else records[None]


@entry("ParseExampleV2")
def _parse_examples(
    records: Tensor, names: Any, sparse_keys: Tensor, dense_keys: Tensor, ragged_keys: Tensor,
    defaults: Sequence[Tensor],
    *, sparse_types: DTypes, ragged_value_types: DTypes, ragged_split_types: DTypes,
    dense_shapes: Sequence[Shape],
) -> tuple[Any, ...]:  # fmt: skip
    def parse(features: Any) -> Any:
        return examples.parse_example(records, features)

    def parse_batch(features: Any) -> Any:
        return examples.parse_example(_as_batch(records), features)

    ragged = _ragged(parse_batch, ragged_keys, ragged_value_types, ragged_split_types)
    return (
        *_sparse(parse, sparse_keys, sparse_types),
        _parsed(parse, dense_keys, map(_dense, defaults, dense_shapes)),
        [x.values for x in ragged],
        [x.row_splits for x in ragged],
    )


@entry("ParseSequenceExampleV2")
def _parse_sequences(
    records: Tensor, names: Any, context_sparse: Tensor, context_dense: Tensor,
    context_ragged: Tensor, sparse_keys: Tensor, dense_keys: Tensor, ragged_keys: Tensor,
    may_be_missing: Tensor, defaults: Sequence[Tensor],
    *, context_sparse_types: DTypes, context_ragged_value_types: DTypes,
    context_ragged_split_types: DTypes, context_dense_shapes: Sequence[Shape],
    feature_list_dense_types: DTypes, feature_list_sparse_types: DTypes,
    feature_list_ragged_value_types: DTypes, feature_list_ragged_split_types: DTypes,
    feature_list_dense_shapes: Sequence[Shape],
) -> tuple[Any, ...]:  # fmt: skip
    context = _parse_examples(
        records, names, context_sparse, context_dense, context_ragged, defaults,
        sparse_types=context_sparse_types, ragged_value_types=context_ragged_value_types,
        ragged_split_types=context_ragged_split_types, dense_shapes=context_dense_shapes,
    )  # fmt: skip
    lengths: dict[str, Tensor] = {}

    def parse(features: Any, records: Tensor = records) -> Any:
        _, lists, counts = examples.parse_sequence_example(records, None, features)
        lengths.update(counts)
        return lists

    forms = feature_list_dense_shapes, feature_list_dense_types, _known(may_be_missing)
    types = feature_list_ragged_value_types, feature_list_ragged_split_types
    ragged = _ragged(lambda features: parse(features, _as_batch(records)), ragged_keys, *types)
    return (
        *context,
        *_sparse(parse, sparse_keys, feature_list_sparse_types),
        _parsed(parse, dense_keys, map(FixedLenSequenceFeature, *forms)),
        [lengths[key] for key in _known(dense_keys)],
        [x.flat_values for x in ragged],
        [x.row_splits for x in ragged],
        [x.values.row_splits for x in ragged],
    )
