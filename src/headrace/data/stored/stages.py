"""Stages that write elements to a file and read them back, calling Python once for each chunk.

In a chunk, each tensor of the element has two vectors: all its values, and its unknown dimensions.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.core import dtypes, shapes
from headrace.core.errors import FailedPreconditionError
from headrace.data.caching import sure_cardinality
from headrace.data.columns import Column
from headrace.data.computed import Tensors, blank_cell, staged_python
from headrace.data.slots import Slots
from headrace.data.stage import UNKNOWN, Cell, Stage, State, Step, argument
from headrace.data.stored.chunk_files import Reader
from headrace.data.structure import Structure
from headrace.ir import types
from headrace.ir.types import INDEX, PYTHON, TensorType, object_scalar
from headrace.prims.reductions import Reduce
from headrace.prims.strings import CountBytes
from headrace.runtime.handles import Handle
from headrace.tensor import shaping
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor
from headrace.tensor.checks import host_call
from headrace.tensor.conversion import cast
from headrace.tensor.shaping import Dim

# A Reader or a Writer. It is a resource: a restored iterator finds it null.
FILE = TensorType(types.handle("stored_dataset", [TensorType(PYTHON)]))
NUMBERS = INDEX.with_shape([None])
_CHUNK_BYTES = 1 << 20
_BYTES_BESIDES = 16  # Counted for each tensor and string, so that empty ones fill a chunk too.


def resource(file: Any) -> np.ndarray:
    return object_scalar(Handle(FILE.dtype, [object_scalar(file)]))


def file_in(held: np.ndarray) -> Any:
    handle = held.item()
    return None if handle is None else handle.load(0).item()


def _vector(type_: TensorType) -> TensorType:
    return type_.with_shape([None])


def _ranked_types(structure: Structure) -> list[TensorType]:
    """A tensor of unknown rank is stored as two: its values and its shape."""
    pairs = ([t] if t.shape is not None else [_vector(t), NUMBERS] for t in structure.types)
    return [type_ for pair in pairs for type_ in pair]


def _taken_apart(array: np.ndarray) -> list[np.ndarray]:
    return [array.reshape(-1), np.array(array.shape, np.int64)]


def _put_together(values: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
    return [values.reshape(shape.tolist())]


def _bytes_in(x: Tensor) -> Dim:
    count = shaping.product(shaping.dims_of(x))
    if x.dtype is not dtypes.string:
        return _BYTES_BESIDES + count * x.dtype.size
    lengths = cast(bind(CountBytes, shaping.flatten(x)), dtypes.int64)
    return (count + 1) * _BYTES_BESIDES + bind(Reduce, lengths, axes=(0,), kind="sum")


def _write_chunk(finishes: bool, held: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    writer, (elements, shard, is_last, *vectors) = file_in(held), arrays
    if writer is not None and elements:
        writer.add(vectors, int(elements), int(shard))
    if writer is not None and finishes and is_last:
        writer.finish()
    return []


class WriteChunks(Stage):
    """Passes elements on, and writes them. If it `finishes`, a faultless pass ends the file."""

    def __init__(self, source: Stage, writer: Tensor, shard: Dim, finishes: bool) -> None:
        super().__init__(source.structure, source)
        self.writer, self.shard, self.finishes = writer, shard, finishes
        self.ranked = _ranked_types(self.structure)

    def start(self) -> State:
        counts = {name: Cell(0) for name in ("filled", "size", "seen", "failures")}
        return State(upstream=self.source.started(), chunk=Slots(self.ranked), **counts)

    def next(self, state: State) -> Step:
        state.failures.add(1)  # Until this call has ended well.
        step = state.upstream.next()
        if step.found:
            self._keep(state, step.tensors)
        is_last = ~step.found | (state.seen.get() == argument(sure_cardinality(self.source)))
        if is_last | (state.size.get() >= _CHUNK_BYTES):
            self._write(state, is_last & (state.failures.get() == 1))
        state.failures.add(-1)
        return step

    def _keep(self, state: State, tensors: Tensors) -> None:
        ranked: list[Tensor] = []
        for x, type_ in zip(tensors, self.structure.types, strict=True):
            has_rank = type_.shape is not None
            ranked += [x] if has_rank else host_call(_taken_apart, [x], [_vector(type_), NUMBERS])
        place = state.filled.get()
        state.chunk.reserve(place + 1)
        state.chunk.put(place, ranked)
        state.size.add(sum(map(_bytes_in, ranked)))
        state.filled.set(place + 1)
        state.seen.add(1)

    def _write(self, state: State, is_last: Tensor) -> None:
        filled, vectors = state.filled.get(), []
        for cell, type_ in zip(state.chunk.columns, self.ranked, strict=True):
            column = Column(shaping.block(cell.get(), [0], [filled]), type_)
            values = column.rows if column.is_stacked else column.joined(shaping.flatten)[0]
            vectors += [shaping.flatten(values), column.shapes()]
        state.filled.set(0)
        state.size.set(0)
        facts = filled, shaping.dim_tensor(self.shard), is_last
        host_call(functools.partial(_write_chunk, self.finishes), [self.writer, *facts, *vectors])


def _read_chunk(
    kinds: Sequence[dtypes.DType], held: np.ndarray, *arrays: np.ndarray
) -> list[np.ndarray]:
    (path, identity, number), reader = arrays, file_in(held)
    if reader is None:
        reader = Reader(os.fsdecode(path.item()))
        held = resource(reader)
    if reader.identity != identity:
        raise FailedPreconditionError(
            f"{reader.path} has been written again, with other elements, since this dataset or "
            "this saved state was made from it. Load it again."
        )
    vectors = reader.vectors(int(number), kinds)
    return [held, np.array(reader.chunks[int(number)].elements, np.int64), *vectors]


class ReadChunks(Stage):
    """The elements of the chunks whose numbers its source gives.

    `file` is the reader (or null, to open one), the path, and the identity that the file must have.
    """

    def __init__(
        self, structure: Structure, numbers: Stage, file: Tensors, count: Dim = UNKNOWN
    ) -> None:
        super().__init__(structure, numbers)
        self.reader, self.path, self.identity = file
        self.count, self.ranked = count, _ranked_types(structure)
        self.vectors = [each for type_ in self.ranked for each in (_vector(type_), NUMBERS)]

    def cardinality(self) -> Dim:
        return self.count

    def start(self) -> State:
        return State(
            upstream=self.source.started(),
            reader=Cell(self.reader),
            identity=Cell(self.identity),
            vectors=list(map(blank_cell, self.vectors)),
            offsets=[Cell(0) for _ in self.ranked],
            elements=Cell(0),
            position=Cell(0),
        )

    def next(self, state: State) -> Step:
        if state.position.get() >= state.elements.get():
            self._refill(state)
        if state.position.get() < state.elements.get():
            step = self.element(self._take(state, state.position.add(1)))
        else:
            step = self.end()
        return step

    @staged_python
    def _refill(self, state: State) -> None:
        given = state.upstream.next()
        if given.found:
            read = functools.partial(_read_chunk, [type_.dtype for type_ in self.vectors])
            operands = [state.reader.get(), self.path, state.identity.get(), *given.tensors]
            results = host_call(read, operands, [FILE, INDEX, *self.vectors])
            cells = [state.reader, state.elements, *state.vectors]
            for cell, value in zip(cells, results, strict=True):
                cell.set(value)
            for cell in (state.position, *state.offsets):
                cell.set(0)

    def _take(self, state: State, place: Tensor) -> list[Tensor]:
        ranked = (self._tensor(state, field, place) for field in range(len(self.ranked)))
        return [
            next(ranked)
            if type_.shape is not None
            else host_call(_put_together, [next(ranked), next(ranked)], [type_])[0]
            for type_ in self.structure.types
        ]

    def _tensor(self, state: State, field: int, place: Tensor) -> Tensor:
        shape = self.ranked[field].dims
        values, table = (cell.get() for cell in state.vectors[2 * field : 2 * field + 2])
        unknown = shape.count(None)
        found = (shaping.row(table, place * unknown + offset) for offset in range(unknown))
        dims = [next(found) if dim is None else dim for dim in shape]
        size = shaping.product(dims)
        start = place * size if shapes.is_static(shape) else state.offsets[field].add(size)
        return shaping.reshape(shaping.block(values, [start], [size]), dims)
