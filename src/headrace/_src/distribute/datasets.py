"""Datasets whose elements have a part for each replica. They are pipelines like any other."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import explained
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import INFINITE, UNKNOWN, Stage, State, Step
from headrace._src.data.engine.structure import Structure, map_parts, parts_of
from headrace._src.data.iterator import Iterator
from headrace._src.data.options import AutoShardPolicy
from headrace._src.data.stages.counting import ceiling_divide, if_finite
from headrace._src.distribute.group import Group
from headrace._src.distribute.values import regrouped
from headrace._src.function.arguments import abstract_tensor
from headrace._src.ir.types import TensorType
from headrace._src.ops.sparse import SparseTensor
from headrace._src.ops.sparse.layout import slice as sparse_slice
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import clamp


class DistributedIterator(Iterator):
    """An iterator over a `DistributedDataset`."""


class DistributedDataset(Dataset):
    """A dataset that feeds several replicas. With one replica, a dataset stays as it is."""

    def __iter__(self) -> DistributedIterator:
        plain = super().__iter__()
        return DistributedIterator(plain._structure, plain._handle)


def _piece(batch: Any, number: Dim, count: int) -> Any:
    """As TensorFlow cuts a batch: pieces of one length, so that the last may be short or empty."""

    def cut(part: Any) -> Any:
        if isinstance(part, Tensor):
            length = shaping.dims_of(part)[0]
        else:
            length = part._dims[0] if isinstance(part, SparseTensor) else part.nrows(dtypes.int64)
        size = ceiling_divide(length, count)
        start, stop = (clamp(size * edge, 0, length) for edge in (number, number + 1))
        if isinstance(part, SparseTensor):
            rest = part._dims[1:]
            return sparse_slice(part, [start, *[0] * len(rest)], [stop - start, *rest])
        if not isinstance(part, Tensor):
            return part[start:stop]
        is_even = type(length) is int and not length % count
        return shaping.block(part, [start], [size if is_even else stop - start])

    return map_parts(cut, batch)


def split(group: Group, dataset: Dataset) -> DistributedDataset:
    """Every worker reads all the batches and keeps its replicas' pieces, unless sharding is off."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Only a `tf.data.Dataset` can be distributed, not {dataset!r}.")
    if any(spec.shape.rank in (0, None) for spec in parts_of(dataset.element_spec)):
        problem = "A distributed dataset must give batches, whose tensors have a known rank."
        raise ValueError(explained(problem, "Call `batch` first, with the global batch size."))
    is_spread = type(dataset.element_spec) is tuple

    def piece(arguments: tuple[Any, ...], number: Dim) -> Any:
        return _piece(arguments if is_spread else arguments[0], number, group.count)

    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy == AutoShardPolicy.OFF and group.workers.count > 1:
        numbers = Dataset.range(group.count)
        return dealt(group, dataset.flat_map(lambda *x: numbers.map(lambda n: piece(x, n))))
    own = range(group.first_number, group.first_number + group.local_count)
    return DistributedDataset(dataset.map(lambda *x: regrouped([piece(x, n) for n in own]))._stage)


def dealt(group: Group, dataset: Dataset) -> DistributedDataset:
    """Gives each replica of this worker the next element."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"`dataset_fn` must return a `tf.data.Dataset`, not {dataset!r}.")
    return DistributedDataset(_Deal(dataset._stage, group))


class _Deal(Stage):
    """Until all replicas of all workers are at the end, those that are get an empty batch."""

    def __init__(self, source: Stage, group: Group) -> None:
        self._group, self.runs_user_code = group, group.workers.count > 1
        count = source.cardinality()
        is_whole = type(count) is int and count >= 0 and not count % group.local_count
        self._never_short = (type(count) is int and count == INFINITE) or (
            is_whole and group.workers.count == 1
        )
        self._types = [
            type_
            if self._never_short or not type_.shape
            else type_.with_shape((None, *type_.shape[1:]))
            for type_ in source.structure.types
        ]
        self._each = source.structure
        super().__init__(
            Structure.of(self._grouped([self._examples()] * group.local_count)), source
        )

    def _examples(self) -> list[Tensor]:
        return [abstract_tensor(*type_) for type_ in self._types]

    def _grouped(self, elements: list[list[Tensor]]) -> Any:
        return regrouped([self._each.build([x.__copy__() for x in each]) for each in elements])

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        if self._group.workers.count > 1 and not self._never_short:
            return UNKNOWN
        return if_finite(count, ceiling_divide(count, self._group.local_count))

    def start(self) -> State:
        return State(upstream=self.source.started())

    def next(self, state: State) -> Step:
        steps = [state.upstream.next() for _ in range(self._group.local_count)]
        found = steps[0].found
        if not self._never_short:
            found = self._group.workers.sum([cast(found, dtypes.int32)])[0] > 0
        elements = []
        for step in steps:
            if step.found:
                tensors = [_as(x, type_) for x, type_ in zip(step.tensors, self._types)]  # noqa: B905
            else:
                check(~found | convert(all(x.shape for x in self._types)), _NOT_BATCHED)
                tensors = [_as(blank(type_), type_) for type_ in self._types]
            elements.append(tensors)
        return self.step(found, self.structure.flatten(self._grouped(elements)))


_NOT_BATCHED = (
    "The dataset has ended for some replicas only, and a scalar cannot be an empty batch."
)


def _as(x: Tensor, type_: TensorType) -> Tensor:
    return shaping.as_shape(x, type_.shape)
