"""One dataset out of several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data import reshuffle_warnings
from headrace._src.data.engine.computed import Computed
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure, common_structure, map_parts, parts_of
from headrace._src.data.methods.recipe import Recipe, dataset_of, flag, require_dataset
from headrace._src.data.stages import counting, mixing
from headrace._src.data.stages.shuffling import Epochs
from headrace._src.data.stages.sources import Single
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.conversion import convert, static_value

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset

_CHOICE = TensorSpec([], dtypes.int64)


class Combining(Recipe):
    @staticmethod
    @public
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Pairs up the elements of a structure of datasets, until one of them ends."""
        nest = datasets if datasets is not None else args[0] if len(args) == 1 else args
        parts = parts_of(nest)
        if isinstance(nest, list) or not parts or not all(isinstance(p, Recipe) for p in parts):
            raise TypeError("`Dataset.zip` takes datasets, or a tuple or dict of them.")
        structure = Structure(map_parts(lambda part: part.element_spec, nest))
        stages = [part._stage for part in parts]
        reshuffle_warnings.note_zip(stages)
        return dataset_of(counting.Zip(structure, stages))

    @public
    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, and then those of `dataset`."""
        structure, stages = _alike([self, dataset])
        return dataset_of(mixing.Concatenate(structure, *stages))

    @staticmethod
    @public
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """The next element of `datasets[i]`, for each `i` of `choice_dataset`."""
        structure, stages = _alike(datasets)
        spec = require_dataset(choice_dataset, "`choice_dataset`").element_spec
        if not isinstance(spec, TensorSpec) or not spec.is_compatible_with(_CHOICE):
            raise TypeError(f"The elements of `choice_dataset` must be int64 scalars, not {spec}.")
        stops = flag(stop_on_empty_dataset, "stop_on_empty_dataset")
        return dataset_of(mixing.Choose(structure, choice_dataset._stage, stages, stops))

    @staticmethod
    @public
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: TensorLike | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Takes each element from a dataset drawn by `weights`: a vector, or a dataset of them."""
        structure, stages = _alike(datasets)
        is_steady = not isinstance(weights, Recipe)
        if is_steady:
            vector = convert([1.0] * len(stages) if weights is None else weights).__copy__()
            _require_weights(Structure.of(vector).spec, len(stages))
            mixing.require_weights(vector)
            known = static_value(vector)
            if known is not None and known.any():
                stages = [stage for stage, weight in zip(stages, known, strict=True) if weight]
                vector = convert(known[known > 0])
            if len(stages) == 1 and known is not None and known.any():
                return dataset_of(Computed(structure, stages[0]))
            choices: Stage = counting.Repeat(Single(Structure.of(vector), [vector]), -1)
        else:
            _require_weights(weights.element_spec, len(stages))
            choices = weights._stage
        stops = flag(stop_on_empty_dataset, "stop_on_empty_dataset")
        epochs = Epochs(seed, flag(rerandomize_each_iteration, "rerandomize_each_iteration"))
        return dataset_of(mixing.Sample(structure, choices, stages, stops, epochs, is_steady))


def _alike(datasets: Sequence[Any]) -> tuple[Structure, list[Stage]]:
    if isinstance(datasets, Recipe):
        raise TypeError("`datasets` must be a list of datasets, and is one dataset.")
    stages = [require_dataset(each, "Each of the datasets")._stage for each in datasets]
    if not stages:
        raise ValueError("`datasets` should not be empty.")
    return common_structure([stage.structure for stage in stages]), stages


def _require_weights(spec: Any, count: int) -> None:
    if not isinstance(spec, TensorSpec) or not spec.dtype.is_floating:
        raise TypeError(f"`weights` must be floats, and are {spec}.")
    if not spec.shape.is_compatible_with([count]):
        raise ValueError(f"`weights` needs the length of `datasets`, {count}, and is {spec.shape}.")
