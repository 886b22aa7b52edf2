"""What every family of `Dataset`'s methods builds on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from headrace.core import trees
from headrace.core.specs import MakeTensor, TypeSpec
from headrace.data import sources
from headrace.data.closure import Closure
from headrace.data.stage import Stage
from headrace.data.structure import Structure
from headrace.ir import types
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.checks import check
from headrace.tensor.shaping import Dim, to_dim

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset

AUTOTUNE = -1


class Recipe(trees.Composite):
    """The last stage of a pipeline, as a value that can be passed, returned and iterated."""

    _dataset_class: ClassVar[type[Dataset]]

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._closure: Closure | None = None
        self._eager_handle: Tensor | None = None

    @property
    def _structure(self) -> Structure:
        return self._stage.structure

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a spec for each of its parts."""
        return self._structure.spec

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    @property
    def _handle(self) -> Tensor:
        if self._eager_handle is not None and not (self._closure and self._closure.must_be_staged):
            return self._eager_handle
        if isinstance(self._stage, sources.Indirect):
            return self._stage.handle
        self._closure = self._closure or Closure(self._stage)
        handle = self._closure.handle()
        if type(handle._value) is np.ndarray:
            self._eager_handle = handle
        return handle

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Dataset:
        return dataset_of(sources.Indirect(static, parts[0]))

    def _save_state(self) -> bytes:
        """What decides the order of its next passes, for a checkpoint."""
        from headrace.data.saving import states

        return states.save_dataset(self._handle._concrete("a checkpoint")[()])

    def _prepare_restore(self, state: bytes) -> Callable[[], None]:
        from headrace.data.saving import states

        return states.prepare_dataset(self._handle._concrete("a checkpoint")[()], state)

    def __repr__(self) -> str:
        return f"<{type(self._stage).__name__}Dataset element_spec={self.element_spec!r}>"


def dataset_of(stage: Stage) -> Dataset:
    return Recipe._dataset_class(stage)


class DatasetSpec(TypeSpec):
    """Describes a dataset."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        if list(dataset_shape):
            raise ValueError("A DatasetSpec describes one dataset, so its shape is ().")
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Dataset) -> DatasetSpec:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Dataset:
        structure = Structure(self.element_spec)
        handle = make_tensor(types.handle(types.DATASET, structure.types), ())
        return dataset_of(sources.Indirect(structure, handle))


def positive(value: TensorLike, name: str) -> Dim:
    count = to_dim(value)
    check(count > 0, f"`{name}` must be greater than zero, and is {{}}.", count)
    return count


def check_autotuned(value: TensorLike | None, name: str, lowest: int) -> None:
    if value is not None:
        count = to_dim(value)
        ok = (count >= lowest) | (count == AUTOTUNE)
        check(ok, f"`{name}` must be AUTOTUNE or at least {lowest}, and is {{}}.", count)
