"""The cache in memory."""

from __future__ import annotations

from headrace._src.data.engine.columns import column_type
from headrace._src.data.engine.computed import Tensors, staged_python
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.packing import Packing
from headrace._src.data.engine.stage import UNKNOWN, Cell, KeptCell, Stage, State, Step, argument
from headrace._src.data.stages.sifting import AssertCardinality
from headrace._src.ir import types
from headrace._src.ir.types import INDEX
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim

_NOT_WHOLE = -1


class StaleCacheWarning(UserWarning):
    """A file cache cannot be used, and is made again."""


def sure_cardinality(stage: Stage) -> Dim:
    """A cache is whole at this count, as a `take` or a `zip` may never ask for the end. One that
    was only asserted would hide the error of a wrong assertion."""
    stages = [stage]
    for each in stages:
        stages += each.sources
    is_asserted = any(isinstance(each, AssertCardinality) for each in stages)
    return UNKNOWN if is_asserted else stage.cardinality()


class Cache(Stage):
    """An iterator fills its own columns. The first to finish gives them to `shared`, from which
    later ones take them. So a part is never seen as the whole, and a saved state is complete."""

    def __init__(self, source: Stage) -> None:
        super().__init__(source.structure, source)
        packing = self.packing
        kept = packing.structure(self.structure.types) if packing else self.structure
        columns = [*map(column_type, kept.types)]
        dtype = types.handle(types.VARIABLE, [INDEX, *columns])
        empty = shaping.dim_tensor(_NOT_WHOLE), *map(blank, columns)
        self.shared = bind(NewCells, *empty, dtype=dtype)

    @property
    def packing(self) -> Packing | None:
        """With one, `packed_columns` packs its source before it is traced."""
        return Packing.with_boxes(self.structure) or Packing.of(self.structure)

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def start(self) -> State:
        elements = ElementBuffer(self.structure.types)
        elements.fields["columns"] = [KeptCell(c.initial, c.type) for c in elements.columns]
        counts = {"whole": KeptCell(_NOT_WHOLE), "position": Cell(0), "failures": Cell(0)}
        return State(upstream=self.source.started(), elements=elements, **counts)

    def next(self, state: State) -> Step:
        place = state.position.get()
        if (place == 0) & (state.whole.get() == _NOT_WHOLE):
            state.whole.set(bind(Read, self.shared, field=0))
            for field, column in enumerate(state.elements.columns, 1):
                column.set(bind(Read, self.shared, field=field))
        if state.whole.get() == _NOT_WHOLE:
            state.failures.add(1)
            step = state.upstream.next()
            state.failures.add(-1)
            if step.found:
                self._keep(state, step.tensors)
            is_done = ~step.found | (state.position.get() == argument(sure_cardinality(self)))
            is_done &= state.failures.get() == 0
        elif place < state.whole.get():
            step, is_done = self.element(state.elements.get(state.position.add(1))), convert(False)
        else:
            step, is_done = self.end(), convert(True)
        if is_done:
            self._share(state)
        return step

    def _keep(self, state: State, tensors: Tensors) -> None:
        place = state.position.get()
        state.elements.reserve(place + 1)
        state.elements.put(place, tensors)
        state.position.set(place + 1)

    @staged_python
    def _share(self, state: State) -> None:
        state.whole.set(state.position.get())
        if bind(Read, self.shared, field=0) == _NOT_WHOLE:
            for field, column in enumerate(state.elements.columns, 1):
                bind(Write, self.shared, column.get(), field=field)
            bind(Write, self.shared, state.whole.get(), field=0)
