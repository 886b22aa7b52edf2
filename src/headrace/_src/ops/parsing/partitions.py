"""Builds ragged and sparse features from the lists of values that records hold.

Each list comes as a RaggedTensor with a row for each record, or for each step of a sequence.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ops.parsing import features
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor, row_count, uniform_rows
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.prims.indexing import Scatter
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check


def _misfit(key: str) -> str:
    text = f"The partition of {key!r} does not form a valid RaggedTensor with its values."
    return text.replace("{", "{{").replace("}", "}}")


def _after_zero(limits: Tensor) -> Tensor:
    return shaping.concat([shaping.zeros([1], dtypes.int64), limits])


def _cut(partition: Any, given: RaggedTensor, bounds: Tensor, key: str) -> tuple[Tensor, Tensor]:
    """The splits of all records' rows over their values, and of the records over those rows.

    `bounds` are those of the records over the values.
    """
    numbers, groups = given._values, given._splits
    if isinstance(partition, features.RowLengths):
        return splits.from_lengths(numbers), groups
    records, places = splits.coordinates(groups)
    if isinstance(partition, features.ValueRowIds):
        check(groups == bounds, _misfit(key))
        check((numbers >= 0) & (numbers < dtypes.int32.max), _misfit(key))
        none = shaping.zeros([row_count(given)], dtypes.int64)
        counts = bind(Scatter, none, numbers + 1, records, axis=0, combine="max")
        groups = splits.from_lengths(counts)
        ids = numbers + splits.take(groups, records)
        check(ids[1:] >= ids[:-1], _misfit(key))
        return splits.from_row_ids(ids, splits.total(groups)), groups
    shifted = numbers + splits.take(bounds, records)
    if isinstance(partition, features.RowLimits):
        return _after_zero(shifted), groups
    check((places > 0) | (numbers == 0), _misfit(key))
    if isinstance(partition, features.RowStarts):
        return shaping.concat([shifted, bounds[-1:]]), groups
    counts = splits.at_least(splits.lengths(groups) - 1, 0)
    limits, groups = splits.ranges(splits.starts(groups) + 1, counts)
    return _after_zero(splits.take(shifted, limits)), groups


def partitioned(
    rows: RaggedTensor, partitions: Sequence[Any], read: Callable[[str], RaggedTensor], key: str
) -> RaggedTensor:
    """`rows` with an axis more for each partition, whose numbers `read` gives."""
    values, bounds = rows._values, rows._splits
    for partition in reversed(partitions):
        if isinstance(partition, features.UniformRowLength):
            width = partition.length
            check(width > 0 and bounds % width == 0, _misfit(key))
            count, bounds = row_count(values) // width, bounds // width
            if isinstance(values, RaggedTensor):
                values = uniform_rows(values, count, width)
            else:
                values = shaping.reshape(values, [count, width, *shaping.dims_of(values)[1:]])
            continue
        inner, groups = _cut(partition, read(partition.key), bounds, key)
        check(splits.take(inner, groups) == bounds, _misfit(key))
        check(splits.limits(inner) >= splits.starts(inner), _misfit(key))
        values, bounds = RaggedTensor(values, inner), groups
    return RaggedTensor(values, bounds)


def merged(
    feature: features.SparseFeature, indices: Sequence[RaggedTensor], rows: RaggedTensor
) -> tuple[list[Tensor], Tensor, list[Any]]:
    """The columns of a SparseFeature's indices, its values and its shape, records first."""
    sizes = list(feature.size) if isinstance(feature.size, list | tuple) else [feature.size]
    if len(sizes) != len(indices):
        raise ValueError(f"A SparseFeature needs a size for each index key, and got {feature}.")
    for each in indices:
        check(each._splits == rows._splits, "A SparseFeature has not as many indices as values.")
    columns = [splits.row_ids(rows._splits), *(each._values for each in indices)]
    dims = [row_count(rows), *sizes]
    if feature.already_sorted:
        return columns, rows._values, dims
    result = layout.reorder(SparseTensor(shaping.stack(columns, 1), rows._values, dims))
    return result._columns, result._values, dims
