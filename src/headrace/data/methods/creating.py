"""Datasets that start from values, numbers, generators and file names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace.core import dtypes
from headrace.core.sites import public
from headrace.core.specs import TensorSpec
from headrace.data import counting, sources
from headrace.data.methods.recipe import Recipe, dataset_of
from headrace.data.structure import Structure, map_parts, normalized, parts_of
from headrace.tensor import shaping
from headrace.tensor.box import TensorLike
from headrace.tensor.checks import check
from headrace.tensor.shaping import clamp, to_dim

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Creating(Recipe):
    @staticmethod
    @public
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of one element."""
        element = normalized(tensors)
        structure = Structure.of(element)
        return dataset_of(sources.Single(structure, structure.flatten(element)))

    @staticmethod
    @public
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of the rows of some tensors, which are all of one length."""
        whole = normalized(tensors)
        columns = parts_of(whole)
        if not columns or not all(shaping.rank_of(column) for column in columns):
            raise ValueError("`from_tensor_slices` needs tensors of rank 1 or more.")
        first, *others = (shaping.dims_of(column)[0] for column in columns)
        for length in others:
            check(length == first, _unequal_lengths, first, length)
        spec = map_parts(lambda column: TensorSpec(column.shape[1:], column.dtype), whole)
        return dataset_of(sources.Rows(Structure(spec), columns))

    @staticmethod
    @public
    def range(*args: TensorLike, output_type: Any = dtypes.int64, name: Any = None) -> Dataset:
        """Takes `stop`, `start, stop` or `start, stop, step`, as Python's `range` does."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`Dataset.range` takes one to three numbers, not {len(args)}.")
        start, stop, step = map(to_dim, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
        check(step != 0, "The step of a range cannot be zero.")
        count = clamp(counting.ceiling_divide(stop - start, step), 0, dtypes.int64.max)
        return dataset_of(sources.Range(Structure(TensorSpec([], output_type)), start, step, count))


def _unequal_lengths(first: Any, other: Any) -> ValueError:
    return ValueError(f"Dimensions {first} and {other} are not compatible: rows must pair up.")
