"""Sliding windows, each of which is a dataset."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.counting import ceiling_divide, if_finite
from headrace._src.data.stages.sources import StoredRows
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import clamp

_MOST = dtypes.int64.max


def as_datasets(structure: Structure, columns: list[Tensor]) -> list[Tensor]:
    """A dataset for each part of the elements that columns of `ElementBuffer` hold."""
    pairs = zip(structure.parts, structure.split(columns), strict=True)
    return [Closure(StoredRows(part, own)).handle() for part, own in pairs]


class Window(Stage):
    def __init__(
        self,
        structure: Structure,
        source: Stage,
        size: Dim,
        shift: Dim,
        stride: Dim,
        drop_remainder: bool,
    ) -> None:
        super().__init__(structure, source)
        self.span = (size - 1) * stride + 1
        self.shift, self.stride, self.drop_remainder = shift, stride, drop_remainder

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        starts = clamp(count - self.span + 1, 0, _MOST) if self.drop_remainder else count
        return if_finite(count, ceiling_divide(starts, self.shift))

    def start(self) -> State:
        buffer = ElementBuffer(self.source.structure.types)
        # A negative `filled` counts the elements to pass over before the next window.
        return State(upstream=self.source.started(), buffer=buffer, filled=Cell(0))

    def next(self, state: State) -> Step:
        span, filling = argument(self.span), convert(True)
        while filling:
            given = state.upstream.next()
            if given.found:
                place = state.filled.add(1)
                if place >= 0:
                    state.buffer.reserve(place + 1)
                    state.buffer.put(place, given.tensors)
            filling = given.found & (state.filled.get() < span)
        filled = state.filled.get()
        if filled == span if self.drop_remainder else filled > 0:
            step = self.element(as_datasets(self.source.structure, self._slide(state, filled)))
        else:
            step = self.end()
        return step

    def _slide(self, state: State, filled: Tensor) -> list[Tensor]:
        """Gives the columns of the window, and drops the elements before the next."""
        shift = argument(self.shift)
        stride = self.stride if isinstance(self.stride, int) else argument(self.stride)
        count, kept = ceiling_divide(filled, stride), clamp(filled - shift, 0, _MOST)
        window = []
        for column in state.buffer.columns:
            rows = column.get()
            window.append(shaping.block(rows, [0], [count], [stride]))
            column.set(shaping.with_block(rows, shaping.block(rows, [shift], [kept]), []))
        state.filled.set(filled - shift)
        return window
