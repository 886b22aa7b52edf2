"""What every family of `Dataset`'s methods builds on."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import Relaxable
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import explained
from headrace._src.core.specs import MakeTensor, TypeSpec
from headrace._src.data import reshuffle_warnings
from headrace._src.data.engine.collectable import calls_python
from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.parallel import element_cost
from headrace._src.data.rewrites import sealing
from headrace._src.data.stages import sources
from headrace._src.ir import types
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import static_value
from headrace._src.tensor.shaping import Dim, to_dim

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset

AUTOTUNE = -1


class Recipe(trees.Composite, Relaxable):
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
        if type(self._stage) is sources.Indirect:
            return self._stage.handle
        self._closure = self._closure or Closure(self._stage)
        handle = self._closure.handle()
        if type(handle._value) is np.ndarray and not calls_python(self._closure.table):
            self._eager_handle = handle
        return handle

    @functools.cached_property
    def _passed_structure(self) -> Structure:
        structure = reshuffle_warnings.with_orders(self._stage)
        is_slow = element_cost.of_stage(self._stage).may_be_slow
        if is_slow != structure.may_be_slow:
            structure = copy.copy(structure)
            structure.may_be_slow = is_slow
        return structure

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._passed_structure, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Dataset:
        return dataset_of(sources.Indirect(static, parts[0]))

    def _relaxed(self, structure: Structure) -> Dataset:
        return dataset_of(sources.Relaxed(structure, self._handle))

    def _save_state(self) -> bytes:
        """What decides the order of its next passes, for a checkpoint."""
        from headrace._src.data.iterator_state import states

        return states.save_dataset(self._handle._concrete("a checkpoint").item())

    def _prepare_restore(self, state: bytes) -> Callable[[], None]:
        from headrace._src.data.iterator_state import states

        return states.prepare_dataset(self._handle._concrete("a checkpoint").item(), state)

    def __reduce__(self) -> Any:
        from headrace._src.data.pickling import reduce_dataset

        return reduce_dataset(self)

    def __copy__(self) -> Recipe:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        return f"<{type(self._stage).__name__}Dataset element_spec={self.element_spec!r}>"


def dataset_of(stage: Stage) -> Dataset:
    return Recipe._dataset_class(sealing.within_limits(stage))


class DatasetSpec(TypeSpec):
    """Describes a dataset, or with a `dataset_shape`, a batch of them."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self.shape = element_spec, TensorShape(dataset_shape)

    @staticmethod
    def from_value(value: Dataset) -> DatasetSpec:
        """The spec that describes `value`."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec, self.shape) if self.shape.rank else (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Dataset | DatasetBatch:
        structure = Structure(self.element_spec)
        handle = make_tensor(types.handle(types.DATASET, structure.types), tuple(self.shape))
        if self.shape.rank:
            return DatasetBatch(structure, handle)
        return dataset_of(sources.Indirect(structure, handle))


class DatasetBatch(trees.Composite):
    """Datasets that were batched or listed. `unbatch` and `from_tensor_slices` give them back."""

    def __init__(self, structure: Structure, handles: Tensor) -> None:
        self._structure, self._handles = structure, handles

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self._structure.spec, self._handles.shape)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._handles,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> DatasetBatch:
        return DatasetBatch(static, parts[0])


def require_dataset(value: Any, what: str) -> Dataset:
    if not isinstance(value, Recipe._dataset_class):
        raise TypeError(explained(f"{what} must be a Dataset, not a {type(value).__name__}."))
    return value


def inner_structure(function: Callback, name: str) -> Structure:
    """That of the elements of the datasets that a function returns."""
    spec = function.structure.spec
    if not isinstance(spec, DatasetSpec) or spec.shape.rank:
        raise TypeError(explained(f"`{name}` must return a Dataset, not {spec}."))
    return Structure(spec.element_spec)


def flag(value: Any, name: str) -> bool:
    """A truth value that decides shapes or stages, and so is needed while tracing."""
    known = static_value(value) if isinstance(value, Operand) else value
    if known is None and value is not None:
        raise StagingError(explained(f"`{name}` must be known while tracing: pass a Python bool."))
    return bool(known)


def positive(value: TensorLike, name: str) -> Dim:
    count = to_dim(value)
    check(count > 0, f"`{name}` must be greater than zero, and is {{}}.", count)
    return count


def check_autotuned(value: TensorLike | None, name: str, lowest: int) -> None:
    if value is not None:
        count = to_dim(value)
        ok = (count >= lowest) | (count == AUTOTUNE)
        check(ok, f"`{name}` must be AUTOTUNE or at least {lowest}, and is {{}}.", count)
