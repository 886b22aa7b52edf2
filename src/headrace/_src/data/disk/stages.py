"""Stages that write elements to a file and read them back, calling Python once for each chunk."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import FailedPreconditionError, OpError
from headrace._src.data.disk.chunk_files import ChunkReader
from headrace._src.data.disk.vectors import VectorLayout
from headrace._src.data.engine.computed import Tensors, blank_cell, staged_python
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.caching import sure_cardinality
from headrace._src.ir import types
from headrace._src.ir.types import BOOL, INDEX, PYTHON, TensorType, object_scalar
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.shaping import Dim

# A Reader or a Writer. It is a resource: a restored iterator finds it null.
FILE = TensorType(types.handle("stored_dataset", [TensorType(PYTHON)]))
_CHUNK_BYTES = 1 << 20
_HAS_FAILED = -1  # As the size of a chunk: the last one could not be written.


def resource(file: Any) -> np.ndarray:
    return object_scalar(Handle(FILE.dtype, [object_scalar(file)]))


def file_in(held: np.ndarray) -> Any:
    handle = held.item()
    return None if handle is None else handle.load(0).item()


def _write_chunk(finishes: bool, held: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Gives whether all is well. If not, the writer keeps its error."""
    writer, (elements, shard, is_last, *vectors) = file_in(held), arrays
    try:
        if writer is not None and elements:
            writer.add(vectors, int(elements), int(shard))
        if writer is not None and finishes and is_last:
            writer.finish()
    except OpError as error:
        writer.failure = type(error)(error.message)
        return [np.array(False)]
    return [np.array(True)]


def _raise_failure(held: np.ndarray) -> list[np.ndarray]:
    if (writer := file_in(held)) is not None and writer.failure:
        raise type(writer.failure)(writer.failure.message)
    return []


class WriteChunks(Stage):
    """Passes elements on, and writes them. If it `finishes`, a faultless pass ends the file."""

    def __init__(self, source: Stage, writer: Tensor, shard: Dim, finishes: bool) -> None:
        super().__init__(source.structure, source)
        self.writer, self.shard, self.finishes = writer, shard, finishes
        self.layout = VectorLayout(self.structure)

    def start(self) -> State:
        counts = {name: Cell(0) for name in ("filled", "size", "seen", "failures")}
        return State(
            upstream=self.source.started(), chunk=ElementBuffer(self.layout.ranked), **counts
        )

    def next(self, state: State) -> Step:
        state.failures.add(1)  # Until this call has ended well.
        self._report(state)
        step = state.upstream.next()
        if step.found:
            self._keep(state, step.tensors)
        is_last = ~step.found | (state.seen.get() == argument(sure_cardinality(self.source)))
        if is_last | (state.size.get() >= _CHUNK_BYTES):
            self._write(state, is_last & (state.failures.get() == 1))
            if ~step.found:
                self._report(state)
        state.failures.add(-1)
        return step

    @staged_python
    def _report(self, state: State) -> None:
        """A failed write raises between two elements, so that it costs none."""
        if state.size.get() == _HAS_FAILED:
            state.size.set(0)
            host_call(_raise_failure, [self.writer])

    def _keep(self, state: State, tensors: Tensors) -> None:
        place = state.filled.get()
        state.size.add(self.layout.keep(state.chunk, place, tensors))
        state.filled.set(place + 1)
        state.seen.add(1)

    def _write(self, state: State, is_last: Tensor) -> None:
        filled = state.filled.get()
        vectors = self.layout.joined(state.chunk, filled)
        state.filled.set(0)
        state.size.set(0)
        facts = filled, shaping.dim_tensor(self.shard), is_last
        write = functools.partial(_write_chunk, self.finishes)
        (ok,) = host_call(write, [self.writer, *facts, *vectors], [BOOL])
        state.size.set(shaping.choose(ok, 0, _HAS_FAILED))


def _read_chunk(
    kinds: Sequence[dtypes.DType], held: np.ndarray, *arrays: np.ndarray
) -> list[np.ndarray]:
    (path, identity, number), reader = arrays, file_in(held)
    if reader is None:
        reader = ChunkReader(os.fsdecode(path.item()))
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
        self.count, self.layout = count, VectorLayout(structure)

    def cardinality(self) -> Dim:
        return self.count

    def start(self) -> State:
        return State(
            upstream=self.source.started(),
            reader=Cell(self.reader),
            identity=Cell(self.identity),
            vectors=list(map(blank_cell, self.layout.vectors)),
            offsets=[Cell(0) for _ in self.layout.ranked],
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
            read = functools.partial(_read_chunk, [type_.dtype for type_ in self.layout.vectors])
            operands = [state.reader.get(), self.path, state.identity.get(), *given.tensors]
            results = host_call(read, operands, [FILE, INDEX, *self.layout.vectors])
            cells = [state.reader, state.elements, *state.vectors]
            for cell, value in zip(cells, results, strict=True):
                cell.set(value)
            for cell in (state.position, *state.offsets):
                cell.set(0)

    def _take(self, state: State, place: Tensor) -> list[Tensor]:
        vectors, offsets = ([x.get() for x in cells] for cells in (state.vectors, state.offsets))
        tensors, following = self.layout.element(vectors, place, offsets)
        for cell, offset in zip(state.offsets, following, strict=True):
            cell.set(offset)
        return tensors
