"""Putting elements together in batches and windows, and taking them apart."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import explained, public
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.computed import Computed, Tensors
from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure, common_structure, map_parts
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.methods.batchable import by_parts
from headrace._src.data.methods.recipe import (
    DatasetSpec,
    Recipe,
    check_autotuned,
    dataset_of,
    flag,
    inner_structure,
    positive,
)
from headrace._src.data.stages import batching, groups, stacking, windows
from headrace._src.data.stages.mapping import FlatMap
from headrace._src.data.stages.padding import Padding, open_dims
from headrace._src.data.stages.sources import Indirect, StoredRows
from headrace._src.data.stages.unstacking import Unbatch
from headrace._src.ops.ragged import splits
from headrace._src.ops.reductions import reduce_sum
from headrace._src.prims.reductions import Cumulate
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert, static_value
from headrace._src.tensor.shaping import Dim

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset


_F = TypeVar("_F", bound=Callable[..., Any])


def _drops_either_way(method: _F) -> _F:
    """`drop_remainder` decides shapes. If it is staged, both datasets are built and one chosen."""
    place = method.__code__.co_varnames.index("drop_remainder")

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Dataset:
        drops = args[place] if place < len(args) else kwargs.get("drop_remainder")
        if not isinstance(drops, Operand) or static_value(drops) is not None:
            return method(*args, **kwargs)
        given = dict(zip(method.__code__.co_varnames, args, strict=False)) | kwargs
        stages = [method(**given | {"drop_remainder": way})._stage for way in (True, False)]
        common = common_structure([stage.structure for stage in stages])
        handles = [dataset_of(Computed(common, stage))._handle for stage in stages]
        chosen = shaping.row(shaping.stack(handles), shaping.choose(convert(drops), 0, 1))
        return dataset_of(Indirect(common, chosen))

    return typing.cast(_F, call)


class Grouping(Recipe):
    @public
    @by_parts
    @_drops_either_way
    def batch(
        self,
        batch_size: TensorLike,
        drop_remainder: TensorLike = False,
        num_parallel_calls: TensorLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks each `batch_size` elements into one."""
        check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        size = positive(batch_size, "batch_size")
        return dataset_of(_batched(self._stage, size, flag(drop_remainder, "drop_remainder")))

    @public
    @_drops_either_way
    def padded_batch(
        self,
        batch_size: TensorLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, after padding to `padded_shapes`, in which None is the batch's largest."""
        size, drops = positive(batch_size, "batch_size"), flag(drop_remainder, "drop_remainder")
        padding = Padding(self._stage, padded_shapes, padding_values)
        return dataset_of(padding.batches(size, drops, _static_size(size, drops)))

    @public
    def ragged_batch(
        self,
        batch_size: TensorLike,
        drop_remainder: TensorLike = False,
        row_splits_dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, but tensors whose static shape is not known in full become ragged."""
        index_dtype = dtypes.as_dtype(row_splits_dtype)
        if index_dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"`row_splits_dtype` must be int32 or int64, not {index_dtype.name}.")
        ragged = dataset_of(stacking.as_ragged(self._stage, index_dtype))
        return ragged.batch(batch_size, drop_remainder)

    @public
    def sparse_batch(self, batch_size: TensorLike, row_shape: Any, name: Any = None) -> Dataset:
        """Batches tensors of different shapes into a SparseTensor with rows of `row_shape`."""
        spec, dims = self.element_spec, open_dims(row_shape)
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"`sparse_batch` needs elements that are one dense tensor, not {spec}.")
        if spec.shape.rank not in (None, len(dims)) or not dims:
            raise ShapeError(f"`row_shape` needs the rank of the elements, {spec}, of 1 or more.")
        return dataset_of(stacking.as_sparse(self._stage, dims)).batch(batch_size)

    @public
    @by_parts
    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element."""
        return dataset_of(Unbatch(self._stage))

    @public
    @_drops_either_way
    def rebatch(
        self, batch_size: TensorLike, drop_remainder: TensorLike = False, name: str | None = None
    ) -> Dataset:
        """`unbatch` and then `batch`. The sizes in a vector `batch_size` are used in turn."""
        rows, drops = Unbatch(self._stage), flag(drop_remainder, "drop_remainder")
        sizes = cast(convert(batch_size, hint=dtypes.int64), dtypes.int64).__copy__()
        known = static_value(sizes)
        if shaping.rank_of(sizes) > 1 or sizes.shape.num_elements() == 0:
            raise ValueError("`batch_size` must be a number, or a vector of one or more.")
        if shaping.rank_of(sizes) and (known is None or known.min() < known.max()):
            check(sizes >= 0, "`batch_size` cannot be negative, and is {}.", sizes)
            positive(reduce_sum(sizes), "batch_size")
            return dataset_of(stacking.batch_of_any(rows, sizes, drops, None))
        size = positive(batch_size if known is None else int(known.max()), "batch_size")
        given = rows.unstacker.static_length
        divides = isinstance(size, int) and given is not None and given % size == 0
        return dataset_of(_batched(rows, size, drops or divides))

    @public
    @_drops_either_way
    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: TensorLike,
        bucket_batch_sizes: TensorLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements of similar length. Those that are not full come last."""
        boundaries, sizes = map(_integers, (bucket_boundaries, bucket_batch_sizes))
        counts = splits.length(sizes), splits.length(boundaries) + 1
        text = "`bucket_batch_sizes` has {} sizes, and needs {}: one more than the boundaries."
        check_shape(counts[0] == counts[1], text, *counts)
        padding = None
        if not flag(no_padding, "no_padding"):
            padding = Padding(self._stage, padded_shapes, padding_values)
        source = padding.source if padding else self._stage
        measure = Callback(element_length_func, source.structure)
        spec = measure.structure.spec
        if not isinstance(spec, TensorSpec) or not spec.dtype.is_integer:
            raise TypeError(explained(f"`element_length_func` must return an integer, not {spec}."))
        rising = bind(Cumulate, boundaries, axis=0, kind="max")
        drops = flag(drop_remainder, "drop_remainder")
        buckets = groups.Buckets(source, measure, rising, sizes, drops)
        limits = boundaries if flag(pad_to_bucket_boundary, "pad_to_bucket_boundary") else None
        return dataset_of(_bucket_batches(buckets, padding, limits))

    @public
    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[..., Any],
        window_size: TensorLike | None = None,
        window_size_func: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements of `reduce_func(key, window)`, for each window of elements with one key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Give either `window_size` or `window_size_func`.")
        size = None if window_size is None else shaping.to_dim(window_size)
        key = groups.int64_callback(key_func, self._structure)
        limit = groups.int64_callback(window_size_func or (lambda _: size), key.structure)
        elements = self._structure

        def window(tensors: Tensors) -> Tensors:
            return [tensors[0], Closure(StoredRows(elements, tensors[1:])).handle()]

        pairs = Structure((key.structure.spec, self._type_spec))
        grouped = Computed(pairs, groups.Keyed(self._stage, key, limit), window)
        function = Callback(reduce_func, pairs)
        reduced = FlatMap(inner_structure(function, "reduce_func"), grouped, function)
        reduced.stays_endless = True
        return dataset_of(reduced)

    @public
    @_drops_either_way
    def window(
        self,
        size: TensorLike,
        shift: TensorLike | None = None,
        stride: TensorLike = 1,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Dataset:
        """Datasets of `size` elements, `stride` apart, that start every `shift` elements."""
        shift = positive(size if shift is None else shift, "shift")
        counts = positive(size, "size"), shift, positive(stride, "stride")
        drops = flag(drop_remainder, "drop_remainder")
        structure = Structure(map_parts(DatasetSpec, self.element_spec))
        return dataset_of(windows.Window(structure, self._stage, *counts, drops))


def _static_size(size: Dim, drop_remainder: bool) -> int | None:
    return size if drop_remainder and isinstance(size, int) else None


def _batched(source: Stage, size: Dim, drop_remainder: bool) -> Stage:
    if all(isinstance(part.spec, TensorSpec) for part in source.structure.parts):
        return batching.Batch(source, size, drop_remainder)
    return stacking.batch_of_any(source, size, drop_remainder, _static_size(size, drop_remainder))


def _integers(values: TensorLike) -> Tensor:
    vector = convert(values, hint=dtypes.int64)
    if not vector.dtype.is_integer or shaping.rank_of(vector) != 1:
        raise ValueError(f"Expected a list of integers, and got {values!r}.")
    return cast(vector, dtypes.int64).__copy__()


def _bucket_batches(buckets: Stage, padding: Padding | None, limits: Tensor | None) -> Stage:
    """With `limits`, a bucket is padded to one less than its own."""
    elements = buckets.source.structure
    if padding is None:
        structure = stacking.stacked_structure(elements, None)
        return Computed(structure, buckets, lambda given: stacking.stacked(elements, given[1:]))

    def pad(given: Tensors) -> Tensors:
        bucket, *rows = given
        if limits is None:
            return padding.padded(rows)
        check(
            bucket < splits.length(limits),
            "With `pad_to_bucket_boundary`, every length must be below the last boundary.",
        )
        return padding.padded(rows, shaping.row(limits, bucket) - 1)

    return Computed(padding.structure(None), buckets, pad)
