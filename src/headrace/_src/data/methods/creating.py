"""Datasets that start from values, numbers, generators and file names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._src.core import dtypes, trees
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.data.engine.computed import Computed
from headrace._src.data.engine.structure import (
    Structure,
    common_structure,
    map_parts,
    normalized,
    parts_like,
    parts_of,
)
from headrace._src.data.methods import batchable
from headrace._src.data.methods.recipe import DatasetBatch, Recipe, dataset_of, flag
from headrace._src.data.stages import counting, generators, scanning, sources, unstacking
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.tensor import shaping
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import clamp, to_dim

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset


class Creating(Recipe):
    @staticmethod
    @public
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of one element."""
        element = normalized(_map_unlisted(_listed_datasets, tensors))
        structure = Structure.of(element)
        return dataset_of(sources.Single(structure, structure.flatten(element)))

    @staticmethod
    @public
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of the rows of some tensors, which are all of one length."""
        whole = normalized(_map_unlisted(_listed_datasets, tensors))
        if batchable.is_batchable(whole):
            parts, closed = batchable.opened(whole)
            return Creating.from_tensor_slices(parts).map(closed)
        structure = Structure.of(whole)
        if any(type_.shape is None for type_ in structure.types):
            return dataset_of(
                unstacking.Unbatch(sources.Single(structure, structure.flatten(whole)))
            )
        unstacker = unstacking.Unstacker(structure)
        count, held = unstacker.prepare(structure.flatten(whole))
        if len(held) == len(structure.parts):
            return dataset_of(sources.Rows(unstacker.row_structure, held))
        return dataset_of(unstacking.Slices(unstacker, count, held))

    @staticmethod
    @public
    def list_files(
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: TensorLike | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The paths that match some patterns: in a new order each time, or else sorted."""
        from headrace._src.data.files.listing import some_matching_files

        names = some_matching_files(file_pattern)
        files = Creating.from_tensor_slices(names)
        if shuffle is None or shuffle:
            return files.shuffle(shaping.dims_of(names)[0], seed)
        return files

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

    @staticmethod
    @public
    def counter(
        start: TensorLike = 0, step: TensorLike = 1, dtype: Any = dtypes.int64, name: Any = None
    ) -> Dataset:
        """Counts from `start` for ever."""
        kind = dtypes.as_dtype(dtype)
        first, stride = (shaping.as_shape(convert(x, kind), ()).__copy__() for x in (start, step))
        return dataset_of(scanning.Counter(first, stride))

    @staticmethod
    @public
    def random(
        seed: TensorLike | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Endless random int64s in `[0, 2**32)`."""
        changes = flag(rerandomize_each_iteration, "rerandomize_each_iteration")
        return dataset_of(scanning.RandomNumbers(Epochs(seed, changes)))

    @staticmethod
    @public
    def from_generator(
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Copies of what `generator(*args)` yields. It is called anew for each pass."""
        if not callable(generator):
            raise TypeError("`generator` must be a Python callable: pass the function itself.")
        if output_signature is None:
            output_signature = _signature(output_types, output_shapes)
        elif output_types is not None or output_shapes is not None:
            raise TypeError("`output_signature` cannot go with `output_types` or `output_shapes`.")
        spec = _with_tuples(output_signature)
        for part in parts_of(spec):
            if not isinstance(part, TypeSpec):
                raise TypeError(
                    f"`output_signature` must hold specs, such as TensorSpec: {part!r}."
                )
        tensors = [convert(arg).__copy__() for arg in (() if args is None else args)]
        return dataset_of(generators.Generator(Structure(spec), generator, tensors))


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _listed_datasets(part: Any) -> Any:
    if not (_is_list(part) and part and all(isinstance(item, Recipe) for item in part)):
        return part
    common = common_structure([item._structure for item in part])
    alike = [x if x._structure == common else dataset_of(Computed(common, x._stage)) for x in part]
    return DatasetBatch(common, shaping.stack([item._handle for item in alike]))


def _with_tuples(nest: Any) -> Any:
    return _map_unlisted(lambda x: tuple(map(_with_tuples, x)) if _is_list(x) else x, nest)


def _map_unlisted(function: Callable[[Any], Any], nest: Any) -> Any:
    """Applies `function` to the leaves of a structure, in which a list is a leaf."""
    leaves, tree = trees.flatten(nest, composites=False, is_leaf=_is_list)
    return tree.build(map(function, leaves))


def _signature(output_types: Any, output_shapes: Any) -> Any:
    if output_types is None:
        raise TypeError("`from_generator` needs `output_signature`, or else `output_types`.")
    loose = Structure(map_parts(lambda dtype: TensorSpec(None, dtype), _with_tuples(output_types)))
    if output_shapes is None:
        return loose.spec
    given = parts_like(loose.spec, output_shapes, "`output_shapes`")
    return loose.with_parts(map(TensorSpec, given, [type_.dtype for type_ in loose.types])).spec
