"""Stages that start a pipeline from values in memory."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.stage import UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.ir import types
from headrace._src.prims.control import Usually
from headrace._src.prims.pipelines import Cardinality, Next, Start
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.shaping import Dim


class Indexed(Stage):
    """A source whose elements are a function of their position, below `count`."""

    never_fails = True

    def __init__(self, structure: Structure, count: Dim) -> None:
        super().__init__(structure)
        self.count = count

    def at(self, position: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def limit(self) -> Tensor:
        return argument(self.count)

    def cardinality(self) -> Dim:
        return self.count

    def start(self) -> State:
        return State(position=Cell(0))

    def next(self, state: State) -> Step:
        if bind(Usually, state.position.get() < self.limit()):
            step = self.element(self.at(state.position.add(1)))
        else:
            step = self.end()
        return step


class Single(Indexed):
    def __init__(self, structure: Structure, tensors: Sequence[Tensor]) -> None:
        super().__init__(structure, 1)
        self.tensors = tensors

    def at(self, position: Tensor) -> Sequence[Tensor]:
        return self.tensors


class Range(Indexed):
    def __init__(self, structure: Structure, first: Dim, stride: Dim, count: Dim) -> None:
        super().__init__(structure, count)
        self.first, self.stride = first, stride

    def at(self, position: Tensor) -> Sequence[Tensor]:
        number = argument(self.first) + position * argument(self.stride)
        return [shaping.cast(number, self.structure.types[0].dtype)]


class Rows(Indexed):
    """The rows of tensors of one length."""

    def __init__(self, structure: Structure, columns: Sequence[Tensor]) -> None:
        super().__init__(structure, shaping.dims_of(columns[0])[0])
        self.columns = columns

    def _column(self, place: int) -> Tensor:
        column = self.columns[place]
        return argument(column, (None, *column._type.dims[1:]))

    def limit(self) -> Tensor:
        return shaping.dims_of(self._column(0))[0]  # So that its rows need no second check.

    def at(self, position: Tensor) -> Sequence[Tensor]:
        return [shaping.row(self._column(place), position) for place in range(len(self.columns))]


class StoredRows(Rows):
    """Elements in the form that `Slots` keeps them in."""

    def at(self, position: Tensor) -> Sequence[Tensor]:
        return list(map(element_buffer.restored, Rows.at(self, position), self.structure.types))


class Indirect(Stage):
    """A dataset known only by its handle: an argument, an element, or the result of a branch."""

    def __init__(self, structure: Structure, handle: Tensor) -> None:
        super().__init__(structure)
        self.handle = handle

    def mark_border(self, *found: Tensor) -> None:
        """The stages behind the handle mark their own."""

    def cardinality(self) -> Dim:
        return shaping.to_dim(bind(Cardinality, self.handle))

    def start(self) -> State:
        return State(iterator=Cell(bind(Start, self.handle)))

    def next(self, state: State) -> Step:
        found, *tensors = bind(Next, state.iterator.get())
        return self.step(found, tensors)


class Relaxed(Indirect):
    """The elements behind a dataset's or an iterator's handle, with some dimensions left open."""

    def cardinality(self) -> Dim:
        return UNKNOWN if self._is_iterator else super().cardinality()

    @property
    def _is_iterator(self) -> bool:
        return types.role_of(self.handle.dtype) == types.ITERATOR

    def start(self) -> State:
        return State(iterator=Cell(self.handle)) if self._is_iterator else super().start()
