"""The last stage of a shard, which gathers its elements into the vectors of a message."""

from __future__ import annotations

import functools

from headrace._src.core import dtypes
from headrace._src.data.disk.vectors import VectorLayout
from headrace._src.data.engine.computed import flat_structure
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import Cell, Stage, State, Step, argument
from headrace._src.data.ray.shares import KeyRole, role_of_key
from headrace._src.ir.types import BOOL, INDEX
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.variable import Variable

_ANY_SHARD = -2  # -1 is what `repeat` mixes in.


class Packing(Stage):
    """Gives a count of at most `limit`, whether the shard has ended, and the vectors.

    After an error, it still has the elements before it. A pass takes its random keys from `keys`.
    """

    def __init__(self, source: Stage, number: int, most_bytes: int) -> None:
        self.layout = VectorLayout(source.structure)
        super().__init__(flat_structure([INDEX, BOOL, *self.layout.vectors]), source)
        self.number, self.most_bytes, self.site = number, most_bytes, source.site
        self.limit = Variable(0, dtype=dtypes.int64)
        self.keys = Variable(shaping.zeros([0], dtypes.uint64), shape=[None])

    def start(self) -> State:
        upstream = self.source.started()
        for place, cell in enumerate(upstream.key_cells()):
            cell._draw = functools.partial(self._key, place, role_of_key(cell))
        chunk = ElementBuffer(self.layout.ranked)
        return State(upstream=upstream, chunk=chunk, filled=Cell(0), size=Cell(0))

    def _key(self, place: int, role: KeyRole) -> Tensor:
        number = _ANY_SHARD if KeyRole.SAME_IN_ALL_SHARDS in role else argument(self.number)
        return random_keys.mix(shaping.row(convert(self.keys), place), number)

    def next(self, state: State) -> Step:
        limit, most_bytes = convert(self.limit), argument(self.most_bytes)
        has_ended = convert(False)
        while ~has_ended & (state.filled.get() < limit) & (state.size.get() < most_bytes):
            given = state.upstream.next()
            if given.found:
                state.size.add(self.layout.keep(state.chunk, state.filled.get(), given.tensors))
                state.filled.add(1)
            has_ended = ~given.found
        filled = state.filled.get()
        vectors = self.layout.joined(state.chunk, filled)
        self._empty(state)
        return self.element([filled, has_ended, *vectors])

    def _empty(self, state: State) -> None:
        """So that a saved state holds no element that has been sent."""
        for column in state.chunk.columns:
            column.set(blank(column.type))
        state.filled.set(0)
        state.size.set(0)
