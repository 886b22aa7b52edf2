"""The shuffle buffer."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import Cell, KeyCell, Stage, State, Step, argument
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.tensor import random_keys
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim

# A key and a count of passes. Saved states find them by this dtype.
EPOCHS = types.handle(types.VARIABLE, [TensorType(dtypes.uint64), INDEX])


class Epochs:
    """A dataset's seed, and how often it has been iterated, which decides its next order."""

    def __init__(self, seed: TensorLike | None, changes: bool) -> None:
        self.seed, self.changes = seed, changes
        key = random_keys.next_key() if seed is None else random_keys.seeded_key(seed)
        self.cells = bind(NewCells, key, convert(0, dtypes.int64), dtype=EPOCHS)

    def key_cell(self) -> KeyCell:
        return KeyCell(self._draw, self.changes)

    def _draw(self) -> Tensor:
        key = bind(Read, self.cells, field=0)
        if not self.changes:
            return key
        epoch = bind(Read, self.cells, field=1)
        bind(Write, self.cells, epoch + 1, field=1)
        return random_keys.mix(key, epoch)


def below(key: Tensor, counter: Tensor, limit: Tensor) -> Tensor:
    """A random int64 in `[0, limit)`."""
    fraction = cast(random_keys.words(key, counter), dtypes.float64) * (2.0**-64 * (1 - 2.0**-52))
    return cast(fraction * cast(limit, dtypes.float64), dtypes.int64)


class Shuffle(Stage):
    only_moves = True

    def __init__(self, source: Stage, size: Dim, epochs: Epochs) -> None:
        super().__init__(source.structure, source)
        self.size, self.epochs = size, epochs

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def start(self) -> State:
        return State(
            upstream=self.source.started(),
            buffer=ElementBuffer(self.structure.types),
            filled=Cell(0),
            key=self.epochs.key_cell(),
            draws=Cell(0),
        )

    def next(self, state: State) -> Step:
        filling = convert(True)
        while filling:
            given = state.upstream.next()
            if given.found:
                state.buffer.reserve(state.filled.get() + 1)
                state.buffer.put(state.filled.get(), given.tensors)
                state.filled.add(1)
            filling = given.found & (state.filled.get() != argument(self.size))
        if state.filled.get() == 0:
            step = self.end()
        else:
            chosen = below(state.key.get(), state.draws.add(1), state.filled.get())
            step = self.element(state.buffer.get(chosen))
            state.buffer.move(state.filled.add(-1) - 1, chosen)
        return step
