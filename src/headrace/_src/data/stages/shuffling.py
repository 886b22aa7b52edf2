"""The shuffle buffer."""

from __future__ import annotations

import copy

import numpy as np

from headrace._src.core import dtypes
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import Cell, KeyCell, Stage, State, Step, argument
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.tensor import random_keys
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert, static_value
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.trace import current

# A key and a count of passes. Saved states find them by this dtype.
EPOCHS = types.handle(types.VARIABLE, [TensorType(dtypes.uint64), INDEX])


def _as_seed(seed: TensorLike) -> Tensor:
    known = static_value(seed) if isinstance(seed, Operand) else seed
    if known is None:
        return convert(seed).__copy__()
    return Tensor(np.array(int(known) % 2**64, np.uint64), dtypes.uint64)


class Epochs:
    """A dataset's seed, and how often it has been iterated, which decides its next order."""

    def __init__(self, seed: TensorLike | None, changes: bool) -> None:
        self.seed, self.changes = None if seed is None else _as_seed(seed), changes
        key = random_keys.next_key() if seed is None else random_keys.seeded_key(seed)
        self.cells = bind(NewCells, key, convert(0, dtypes.int64), dtype=EPOCHS)

    def key_cell(self) -> KeyCell:
        return KeyCell(self._draw, self.changes)

    def _draw(self) -> Tensor:
        if (
            current.trace is not None
            and self.seed is not None
            and type(self.seed.cpu()._value) is np.ndarray
        ):
            argument(self.seed)  # The dataset then holds it, where a fingerprint sees it.
        key = bind(Read, self.cells, field=0)
        if not self.changes:
            return key
        epoch = bind(Read, self.cells, field=1)
        bind(Write, self.cells, epoch + 1, field=1)
        return random_keys.mix(key, epoch)


def in_one_order(stage: Stage) -> Stage:
    """The pipeline with the same random order in every pass."""
    changes = {name: copy.copy(x) for name, x in vars(stage).items() if isinstance(x, Epochs)}
    for epochs in changes.values():
        epochs.changes = False
    return stage.rebuilt(*map(in_one_order, stage.sources), **changes)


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
