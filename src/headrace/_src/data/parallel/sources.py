"""The last stage of an iterator that a feed pulls from."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.data.engine.computed import flat_structure
from headrace._src.data.engine.dataset_value import FIRST_CELL, Closure
from headrace._src.data.engine.stage import KeptCell, KeyCell, Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.pipelines import Start
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.trace import Trace

_KEY = TensorType(dtypes.uint64)


class Source(Stage):
    """Gives items: the tensors of an element, then the random keys."""

    is_helper = True

    def __init__(self, source: Stage, element_types: Sequence[TensorType]) -> None:
        super().__init__(source.structure, source)
        with Trace("cells").active():
            cells = dict(enumerate((cell for _, cell in self._fresh().cells()), FIRST_CELL))
        self.keys = {field: x.twin() for field, x in cells.items() if isinstance(x, KeyCell)}
        self.kept_fields = tuple(field for field, x in cells.items() if isinstance(x, KeptCell))
        self.item = self.structure = flat_structure([*element_types, *[_KEY] * len(self.keys)])

    def _fresh(self) -> State:
        return State(upstream=self.source.started())

    def start(self) -> State:
        state = self._fresh()
        for cell in state.key_cells():
            cell.skip_draw()
        return state

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        return self.step(given.found, [*given.tensors, *(key.get() for key in state.key_cells())])


class Jobs(Source):
    """Gives, even at its end, an iterator whose `next` calls the function and gives the item."""

    def __init__(self, source: Stage, function: Callback) -> None:
        self.function = function
        super().__init__(source, function.structure.types)
        self.structure = flat_structure([TensorType(types.handle(types.ITERATOR, self.item.types))])

    def _fresh(self) -> State:
        return State(upstream=self.source.started(), function=self.function.start())

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        keys = [key.get() for key in state.key_cells()]
        job = Job(self.item, self.function, given, self.function.draw(state.function), keys)
        job.site, job.label = self.site, self.label
        return self.step(given.found, [bind(Start, Closure(job).handle())])


class Job(Stage):
    is_helper = True

    def __init__(
        self,
        item: Structure,
        function: Callback,
        given: Step,
        drawn: list[Tensor],
        keys: list[Tensor],
    ) -> None:
        super().__init__(item)
        self.function, self.given, self.drawn, self.keys = function, given, drawn, keys

    def start(self) -> State:
        return State()

    def next(self, state: State) -> Step:
        if self.given.found:
            step = self.element([*self.function.apply(self.drawn, self.given.tensors), *self.keys])
        else:
            blanks = map(blank, self.function.structure.types)
            step = self.step(self.given.found, [*blanks, *self.keys])
        return step
