"""The compiled loop. It pulls batches and takes steps, for as long as the batches fit the trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.core import devices, dtypes, shapes, trees
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.structure import Structure
from headrace._src.data.iterator import Iterator
from headrace._src.function import placement
from headrace._src.function.decorator import Function
from headrace._src.function.tracing import Traced
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.layout import AsShape
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank

Batch = Sequence[Tensor]


class Feed:
    """An iterator, and room for one batch that was pulled from it and is yet to be used."""

    def __init__(self, iterator: Any, cells: Tensor | None = None) -> None:
        self.iterator = iterator
        self.structure: Structure = iterator._structure
        if cells is None:
            dtype = types.handle(types.VARIABLE, [types.BOOL, *self.structure.types])
            cells = bind(NewCells, convert(False), *map(blank, self.structure.types), dtype=dtype)
        self.cells = cells

    def is_holding(self) -> Tensor:
        return bind(Read, self.cells, field=0)

    def hold(self, batch: Batch) -> None:
        with devices.feeding():
            for field, tensor in enumerate([convert(True), *batch]):
                bind(Write, self.cells, tensor, field=field)

    def pull(self) -> tuple[Tensor, Batch]:
        """Whether there is another batch, and that batch."""
        if self.is_holding():
            with devices.feeding():
                bind(Write, self.cells, convert(False), field=0)
            fields = range(1, 1 + len(self.structure.types))
            found, batch = convert(True), tuple([bind(Read, self.cells, field=x) for x in fields])
        else:
            found, element = self.iterator._pull()
            batch = tuple(self.structure.flatten(element))
        return found, batch

    def peek(self) -> Batch | None:
        found, batch = self.pull()
        if not found:
            return None
        self.hold(batch)
        return batch


class Progress(NamedTuple):
    steps: int
    outputs: Any  # Those of the last step, or of all steps, joined. None if there was no step.


class Loop:
    """If it `joins`, it gives the outputs of all its steps, one after another along axis 0."""

    def __init__(self, step: Traced, may_join: bool, usual: Sequence[TensorType]) -> None:
        self._place = placement.for_step(step.function, [type_.shape for type_ in usual])
        self.types = tuple(step.argument_types)
        self._step = step
        self._output_types = step.function.result_types
        self.joins = may_join and self._gives_rows()
        self._compiled = Function(_body(step, self.joins))

    def _gives_rows(self) -> bool:
        outputs = self._step.results.build([blank(type_) for type_ in self._output_types])
        return all(isinstance(x, Tensor) for x in trees.flatten(outputs, False)[0]) and all(
            type_.shape and shapes.is_static(type_.shape[1:]) for type_ in self._output_types
        )

    def run(self, feed: Feed, count: int) -> Progress:
        """Takes `count` steps, unless the data ends, or `feed` is left holding a misfit."""
        limit = convert(count, dtypes.int64)
        with self._place():
            steps, *outputs = self._compiled(feed.iterator, feed.cells, limit)
        return Progress(int(steps), self._step.results.build(outputs) if steps else None)


def _body(step: Traced, joins: bool) -> Any:
    def take_steps(iterator: Any, cells: Tensor, count: Tensor) -> tuple[Tensor, ...]:
        feed, kinds = Feed(_opaque(iterator), cells), step.function.result_types
        outputs: Any = tuple([_Rows.empty(kind) if joins else blank(kind) for kind in kinds])
        steps, is_going = convert(0, dtypes.int64), convert(True)
        while is_going:
            is_going, batch = converted(Feed.pull)(feed)
            if is_going and not _fits(batch, step.argument_types):
                feed.hold(batch)
                is_going = convert(False)
            if is_going:
                latest = step.replay(batch)
                outputs = tuple(map(_Rows.with_more, outputs, latest) if joins else latest)
                steps += 1
            is_going &= steps < count
        return steps, *(map(_Rows.filled_part, outputs) if joins else outputs)

    take_steps.__name__ = step.function.name
    return take_steps


def _opaque(iterator: Any) -> Any:
    """Keeps a dataset's pipeline out of the loop's own code, which then calls it for each batch.

    Otherwise the whole model would be compiled again for every new dataset.
    """
    if not isinstance(iterator, Iterator):
        return iterator
    return Iterator(iterator._structure, bind(AsShape, iterator._handle, shape=()))


def _fits(batch: Batch, wanted: Sequence[TensorType]) -> Any:
    fits: Any = True
    for tensor, type_ in zip(batch, wanted, strict=True):
        for found, dim in zip(shaping.dims_of(tensor), type_.dims, strict=True):
            fits = fits if dim is None else fits & (found == dim)
    return fits


class _Rows(NamedTuple):
    """A buffer that doubles as it fills."""

    buffer: Tensor
    filled: Tensor

    @staticmethod
    def empty(type_: TensorType) -> _Rows:
        open_type = type_.with_shape((None, *type_.dims[1:]))
        return _Rows(shaping.as_shape(blank(open_type), open_type.shape), convert(0, dtypes.int64))

    def with_more(self, rows: Tensor) -> _Rows:
        with devices.feeding():  # A device would compile the step again for each size of buffer.
            end = self.filled + shaping.dims_of(rows)[0]
            buffer = converted(_with_room)(self.buffer, end)
            return _Rows(shaping.with_block(buffer, rows, [self.filled]), end)

    def filled_part(self) -> Tensor:
        return shaping.block(self.buffer, [0], [self.filled])


def _with_room(buffer: Tensor, length: Tensor) -> Tensor:
    if length > shaping.dims_of(buffer)[0]:
        buffer = element_buffer.grown(buffer, 2 * length)
    return buffer
