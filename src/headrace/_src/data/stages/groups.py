"""Stages that sort elements into groups: by a key, or by their length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.columns import column_type
from headrace._src.data.engine.computed import Tensors, blank_cell, flat_structure, staged_python
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.key_index import Keys
from headrace._src.data.engine.stage import Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.counting import if_endless
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.ops.ragged.splits import length
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim

_NUMBERS = INDEX.with_shape([None])
_FIRST_ROOM = 64


def int64_callback(function: Callable[..., Any], argument: Structure) -> Callback:
    """For a function that gives a key or a size, which may be a Python int."""
    staged = converted(function)

    def as_int64(*args: Any) -> Tensor:
        return convert(staged(*args), dtypes.int64)

    as_int64.__name__ = getattr(function, "__name__", "key")
    return Callback(as_int64, argument).require_scalar(dtypes.int64, as_int64.__name__)


class _Groups(Stage):
    """Gives the key and the columns of each group when it is full, and at the end of the rest.

    Groups are numbered. Each has a count, a limit, and cells that hold its columns.
    """

    gives_leftovers = True

    def __init__(self, source: Stage) -> None:
        self.columns = [*map(column_type, source.structure.types)]
        self.cells = TensorType(types.handle(types.CELLS, self.columns))
        super().__init__(flat_structure([INDEX, *self.columns]), source)

    def cardinality(self) -> Dim:
        return if_endless(self.source.cardinality())

    def own_fields(self) -> dict[str, State | Cell]:
        raise NotImplementedError

    def number_for(self, state: State, tensors: Tensors) -> Tensor:
        raise NotImplementedError

    def key_of(self, state: State, number: Tensor) -> Tensor:
        raise NotImplementedError

    def limit_of(self, state: State, number: Tensor) -> Tensor:
        raise NotImplementedError

    def leftover(self, state: State, turn: Tensor) -> Tensor:
        """The number of the group whose turn it is at the end, or -1 after the last."""
        raise NotImplementedError

    def start(self) -> State:
        groups = ElementBuffer([INDEX, INDEX, self.cells])
        upstream = self.source.started()
        return State(upstream=upstream, groups=groups, turn=Cell(0), **self.own_fields())

    def next(self, state: State) -> Step:
        number, looking = shaping.dim_tensor(-1), convert(True)
        while looking:
            given = state.upstream.next()
            if given.found:
                number = self.number_for(state, given.tensors)
                looking = ~self._add(state, number, given.tensors)
            else:
                number = shaping.dim_tensor(-1)
                if self.gives_leftovers:
                    number = self.leftover(state, state.turn.add(1))
                looking = number >= 0 and state.groups.get(number)[0] == 0
        if number >= 0:
            step = self.element([self.key_of(state, number), *self._take(state, number)])
        else:
            step = self.end()
        return step

    @staged_python
    def _add(self, state: State, number: Tensor, tensors: Tensors) -> Tensor:
        """Returns whether the group is full."""
        state.groups.reserve(number + 1)
        count, limit, cells = state.groups.get(number)
        if count == 0:
            limit = self.limit_of(state, number)
            check(limit > 0, "The size of a group must be greater than zero, and is {}.", limit)
            cells = bind(NewCells, *map(blank, self.columns), dtype=self.cells.dtype)
        if count == length(bind(Read, cells, field=0)):
            self._grow(cells, shaping.clamp(2 * count, shaping.clamp(limit, 0, _FIRST_ROOM), limit))
        for field, type_ in enumerate(self.source.structure.types):
            kept = element_buffer.stored(tensors[field], type_)
            rows = shaping.with_row(bind(Read, cells, field=field), count, kept)
            bind(Write, cells, rows, field=field)
        state.groups.put(number, [count + 1, limit, cells])
        return count + 1 == limit

    def _grow(self, cells: Tensor, room: Tensor) -> None:
        for field in range(len(self.columns)):
            bind(
                Write,
                cells,
                element_buffer.grown(bind(Read, cells, field=field), room),
                field=field,
            )

    def _take(self, state: State, number: Tensor) -> list[Tensor]:
        count, limit, cells = state.groups.get(number)
        columns = [bind(Read, cells, field=field) for field in range(len(self.columns))]
        state.groups.put(number, [shaping.dim_tensor(0), limit, blank(self.cells)])
        return [shaping.block(rows, [0], [count]) for rows in columns]


class Buckets(_Groups):
    """A bucket's key is its place. `boundaries` never fall."""

    def __init__(
        self, source: Stage, measure: Callback, boundaries: Tensor, sizes: Tensor, drops: bool
    ) -> None:
        super().__init__(source)
        self.measure, self.boundaries, self.sizes = measure, boundaries, sizes
        self.gives_leftovers = not drops

    def own_fields(self) -> dict[str, State | Cell]:
        return {"measure": self.measure.start()}

    def number_for(self, state: State, tensors: Tensors) -> Tensor:
        size = cast(shaping.to_scalar(self.measure(state.measure, tensors)[0]), dtypes.int64)
        passed = cast(self.boundaries <= size, dtypes.int64)
        return bind(Reduce, passed, axes=(0,), kind="sum")

    def key_of(self, state: State, number: Tensor) -> Tensor:
        return number

    def limit_of(self, state: State, number: Tensor) -> Tensor:
        return shaping.row(argument(self.sizes, [None]), number)

    def leftover(self, state: State, turn: Tensor) -> Tensor:
        return shaping.choose(turn < length(state.groups.columns[0].get()), turn, -1)


@staged_python
def _number_of(keys: Keys, key: Tensor) -> Tensor:
    number = keys.find(key)
    if number < 0:
        number = keys.add(key)
    return number


@staged_python
def _by_ascending_key(state: State, turn: Tensor) -> Tensor:
    if turn == 0:
        state.order.set(state.keys.in_order())
    number = shaping.dim_tensor(-1)
    if turn < length(state.order.get()):
        number = shaping.row(state.order.get(), turn)
    return number


class Keyed(_Groups):
    def __init__(self, source: Stage, key: Callback, limit: Callback) -> None:
        super().__init__(source)
        self.key, self.limit = key, limit

    def own_fields(self) -> dict[str, State | Cell]:
        functions = {"key": self.key.start(), "limit": self.limit.start()}
        return {"keys": Keys(dtypes.int64), "order": blank_cell(_NUMBERS), **functions}

    def number_for(self, state: State, tensors: Tensors) -> Tensor:
        return _number_of(state.keys, self.key.scalar(state.key, tensors))

    def key_of(self, state: State, number: Tensor) -> Tensor:
        return shaping.row(state.keys.log.get(), number)

    def limit_of(self, state: State, number: Tensor) -> Tensor:
        return self.limit.scalar(state.limit, [self.key_of(state, number)])

    def leftover(self, state: State, turn: Tensor) -> Tensor:
        return _by_ascending_key(state, turn)


class Totals(Stage):
    """Folds the elements of each key from `first(key)` on. Gives the totals by ascending key."""

    def __init__(
        self, structure: Structure, source: Stage, key: Callback, first: Callback, fold: Callback
    ) -> None:
        super().__init__(structure, source)
        self.key, self.first, self.fold = key, first, fold

    def start(self) -> State:
        return State(
            upstream=self.source.started(),
            keys=Keys(dtypes.int64),
            totals=ElementBuffer(self.structure.types),
            order=blank_cell(_NUMBERS),
            turn=Cell(0),
            functions=[function.start() for function in (self.key, self.first, self.fold)],
        )

    def next(self, state: State) -> Step:
        looking = convert(True)
        while looking:
            given = state.upstream.next()
            looking = given.found
            if looking:
                self._add(state, given.tensors)
        number = _by_ascending_key(state, state.turn.add(1))
        if number >= 0:
            step = self.element(state.totals.get(number))
        else:
            step = self.end()
        return step

    @staged_python
    def _add(self, state: State, tensors: Tensors) -> None:
        for_key, for_first, for_fold = state.functions
        key = self.key.scalar(for_key, tensors)
        number = state.keys.find(key)
        if number < 0:
            first = self.element(self.first(for_first, [key])).tensors
            number = state.keys.add(key)
            state.totals.reserve(number + 1)
            state.totals.put(number, first)
        total = self.fold(for_fold, [*state.totals.get(number), *tensors])
        state.totals.put(number, self.element(total).tensors)
