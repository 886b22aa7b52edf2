"""Entries for the ops behind preprocessing layers, sets and quantized models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.ops import bucketing, quantization
from headrace._src.ops.images.warping import projective_transform
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse import features, sets
from headrace._src.ops.text import fingerprints
from headrace._src.raw_ops.sparse import Tensors, parts_of, sparse
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast

direct(
    Fingerprint=fingerprints.fingerprint,
    Bucketize=bucketing.bucketize,
    UniqueV2=bucketing.unique_slices,
    UniqueWithCountsV2=bucketing.unique_slices_with_counts,
    ImageProjectiveTransformV3=projective_transform,
    FakeQuantWithMinMaxArgs=quantization.fake_quant_with_min_max_args,
    FakeQuantWithMinMaxVars=quantization.fake_quant_with_min_max_vars,
    FakeQuantWithMinMaxVarsPerChannel=quantization.fake_quant_with_min_max_vars_per_channel,
)


def _crossed(inputs: list[Any], is_hashed: bool, buckets: int, key: int) -> RaggedTensor:
    if is_hashed:
        return features.ragged_cross_hashed(inputs, buckets, key)
    return features.ragged_cross(inputs)


@entry("SparseCross")
def _sparse_cross(
    indices: Tensors, values: Tensors, shapes: Tensors, dense: Tensors,
    *, hashed_output: bool, num_buckets: int, hash_key: int, internal_type: DType,
) -> Any:  # fmt: skip
    inputs = [*map(sparse, indices, values, shapes), *dense]
    return parts_of(_crossed(inputs, hashed_output, num_buckets, hash_key).to_sparse())


@entry("SparseCrossV2")
def _joined(indices: Tensors, values: Tensors, shapes: Tensors, dense: Tensors, sep: Tensor) -> Any:
    return parts_of(features.cross([*map(sparse, indices, values, shapes), *dense], None, sep))


@entry("RaggedCross")
def _ragged_cross(
    flat: Tensors, splits: Tensors, indices: Tensors, values: Tensors, shapes: Tensors,
    dense: Tensors,
    *, input_order: str, hashed_output: bool, num_buckets: int, hash_key: int,
    out_row_splits_type: DType,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    kinds: dict[str, Any] = {
        "R": map(RaggedTensor.from_row_splits, flat, splits),
        "S": map(sparse, indices, values, shapes),
        "D": iter(dense),
    }
    found = _crossed([next(kinds[x]) for x in input_order], hashed_output, num_buckets, hash_key)
    return found.flat_values, cast(found.row_splits, out_row_splits_type)


def _counted(
    values: Tensor, weights: Tensor, arranged: Callable[[Tensor], Any], options: Sequence[Any]
) -> Any:
    """`arranged` lays a tensor out as the values are. Empty `weights` count each value once."""
    least, most, is_binary = options
    amounts = None
    if not is_binary:
        ones = shaping.zeros([shaping.product(shaping.dims_of(values))], weights.dtype) + 1
        flat = shaping.concat([shaping.flatten(weights), ones])[: shaping.dims_of(ones)[0]]
        amounts = arranged(shaping.reshape(flat, shaping.dims_of(values)))
    least, most = (None if length < 0 else length for length in (least, most))
    found = features.bincount(arranged(values), amounts, -1, least, most, is_binary)
    return found.indices, cast(found.values, weights.dtype), found.dense_shape


direct(
    DenseCountSparseOutput=lambda x, weights, *, minlength, maxlength, binary_output: _counted(
        x, weights, lambda y: y, (minlength, maxlength, binary_output)
    ),
    RaggedCountSparseOutput=lambda splits, x, weights, *, minlength, maxlength, binary_output: (
        _counted(
            x, weights, lambda y: RaggedTensor.from_row_splits(y, splits),
            (minlength, maxlength, binary_output),
        )
    ),
    SparseCountSparseOutput=lambda i, x, shape, weights, *, minlength, maxlength, binary_output: (
        _counted(x, weights, lambda y: sparse(i, y, shape), (minlength, maxlength, binary_output))
    ),
)  # fmt: skip


def _of_sets(a: Any, b: Any, operation: str, validate_indices: bool) -> Any:
    if operation in ("a-b", "b-a"):
        return parts_of(sets.difference(a, b, operation == "a-b", validate_indices))
    combine = {"union": sets.union, "intersection": sets.intersection}[operation]
    return parts_of(combine(a, b, validate_indices))


direct(
    DenseToDenseSetOperation=lambda a, b, *, set_operation, validate_indices: _of_sets(
        a, b, set_operation, validate_indices
    ),
    DenseToSparseSetOperation=lambda a, i, x, shape, *, set_operation, validate_indices: _of_sets(
        a, sparse(i, x, shape), set_operation, validate_indices
    ),
    SparseToSparseSetOperation=lambda a, b, c, d, e, f, *, set_operation, validate_indices: (
        _of_sets(sparse(a, b, c), sparse(d, e, f), set_operation, validate_indices)
    ),
    SetSize=lambda i, x, shape, *, validate_indices: sets.size(
        sparse(i, x, shape), validate_indices
    ),
    EditDistance=lambda a, b, c, d, e, f, *, normalize: sets.edit_distance(
        sparse(a, b, c), sparse(d, e, f), normalize
    ),
)
