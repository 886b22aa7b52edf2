"""Python lists whose length depends on a staged branch or loop."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from headrace._src.containers.tensor_list import TensorList, storage_types
from headrace._src.control import carried_values, regions, weak_numbers
from headrace._src.control.branches import truth, usable
from headrace._src.control.carried_values import ANYTHING, Layout, Same, Subject, same
from headrace._src.control.unset_values import NOTHING
from headrace._src.core import shapes, trees
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import explained, user_site
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang import consuming_builtins, container_aliases, mutation_log
from headrace._src.pylang.ledger import birth_of, note_birth
from headrace._src.pylang.places import Place
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dim_tensor
from headrace._src.tensor.subscripts import choose
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

_NEWEST = 256  # How many of a lasting list's items may be the trace's own.
_ITEM = "An item of this list"


@dataclass(frozen=True)
class ListLayout(Layout):
    """A size, and the storage of a column of rows for each tensor that carries an element."""

    element: Layout
    subject: Subject = field(compare=False)

    @classmethod
    def of(cls, elements: Iterable[Layout], subject: Subject) -> ListLayout:
        subject = Subject(_ITEM, subject.site, exact=True)
        return cls(carried_values.join_all(map(_stored, elements), subject), subject)

    def types(self) -> list[TensorType]:
        return [INDEX, *(part for type_ in self.element.types() for part in storage_types(type_))]

    def _encode(self, value: Any) -> list[Tensor]:
        value = forwarded(value)
        if isinstance(value, StagedList):
            return value._tensors if value._layout() == self else self._copied(value)
        if isinstance(self.element, carried_values.Number) and _table_kind(value):
            numbers = convert(value, weak_numbers.wide_dtype(self.element.kind))
            return [dim_tensor(len(value)), numbers]
        rows = [self.row(item) for item in value]
        container_aliases.note_repeats(value)
        for item in value:
            container_aliases.note_rows(item, is_stored=True, is_moved=True)
        columns = []
        for place, type_ in enumerate(self.element.types()):
            column = [row[place] for row in rows]
            if column and all(x._type == type_ for x in column) and len(storage_types(type_)) == 1:
                columns.append(TensorList.unstacked(shaping.stack(column)))
            else:
                columns.append(functools.reduce(TensorList.append, column, TensorList(0, type_)))
        return _packed(len(rows), columns)

    def row(self, item: Any) -> list[Tensor]:
        """The tensors that carry an item. Beside tensors, a Variable is carried as its value."""
        kinds = _classes(self.element)
        if Tensor in kinds and not any(issubclass(kind, Variable) for kind in kinds):
            container_aliases.note_variables_read(item)
        return self.element.encode(item)

    def _copied(self, source: StagedList) -> list[Tensor]:
        empty = self._encode([])
        if source._layout().element == ANYTHING:
            return empty

        def step(*tensors: Tensor) -> list[Tensor]:
            return self.appended(tensors, source._read(tensors[0]))

        return list(regions.repeat(lambda size, *_: size < source.size, step, empty, self.types()))

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        return StagedList(self, [next(tensors) for _ in self.types()])

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        if isinstance(other, ListLayout):
            return self.of([self.element, other.element], subject)
        if isinstance(other, carried_values.ContainerLayout) and other.kind in (list, tuple):
            return self.of([self.element, *other.children], subject)
        return None

    def columns(self, tensors: Sequence[Tensor]) -> list[TensorList]:
        storage = iter(tensors[1:])
        return [
            TensorList(tensors[0], type_, [next(storage) for _ in storage_types(type_)])
            for type_ in self.element.types()
        ]

    def appended(self, tensors: Sequence[Tensor], item: Any) -> list[Tensor]:
        pairs = zip(self.columns(tensors), self.row(item), strict=True)
        columns = [column.append(part) for column, part in pairs]
        return _packed(columns[0].size if columns else tensors[0] + 1, columns)

    def with_room(self, tensors: Sequence[Tensor], count: int) -> list[Tensor]:
        return _packed(tensors[0], [column.grown(count) for column in self.columns(tensors)])

    def with_items(self, tensors: Sequence[Tensor], items: list[Any], start: int) -> list[Tensor]:
        """The list `items`, from one that has its first `start`, and room for the rest."""
        columns = self.columns(tensors)
        container_aliases.note_repeats(items)
        for place, item in enumerate(items[start:], start):
            container_aliases.note_rows(item, is_stored=True, is_moved=True)
            pairs = zip(columns, self.row(item), strict=True)
            columns = [column.write(place, part) for column, part in pairs]
        return _packed(len(items), columns)

    def __str__(self) -> str:
        return "a list"


def _table_kind(value: Any) -> str | None:
    """`i` or `f`, for a list or a tuple that has only Python's ints or only its floats."""
    kinds = set(map(type, value)) if type(value) in (list, tuple) else None
    return "i" if kinds == {int} else "f" if kinds == {float} else None


@dataclass(frozen=True, repr=False)
class TableLayout(Layout):
    """Long lists of Python numbers, all of one kind and length, carried as one vector.

    Python gets the same list as if they were carried one by one. `fixed` has the numbers that are
    the same on every path, by their places.
    """

    container: type
    kind: str
    length: int
    fixed: dict[int, Any] = field(hash=False)

    @classmethod
    def of(cls, value: Any) -> TableLayout | None:
        kind = _table_kind(value)
        return cls(type(value), kind, len(value), dict(enumerate(value))) if kind else None

    def types(self) -> list[TensorType]:
        return [TensorType(weak_numbers.wide_dtype(self.kind), (self.length,))]

    def _encode(self, value: Any) -> list[Tensor]:
        return [convert(value, weak_numbers.wide_dtype(self.kind))]

    def decode(self, tensors: Iterator[Tensor]) -> Any:
        vector = next(tensors)
        rows, dtype = shaping.rows_of(vector), vector._dtype
        items = [weak_numbers.WeakNumber(row._value, dtype) for row in rows]
        for place, number in self.fixed.items():
            items[place] = number
            if type(rows[place]._value) is Value:  # So that the list converts back to the vector.
                rows[place]._value.concrete = np.array(number, dtype.numpy)
        return self.container(items)

    def _one_by_one(self) -> Layout:
        number = carried_values.Number(self.kind)
        items = (Same(self.fixed[n]) if n in self.fixed else number for n in range(self.length))
        blank: Any = carried_values.opened(self.container([0] * self.length))
        return carried_values.ContainerLayout(blank.kind, blank.static, (*items,))

    def joined(self, other: Layout, subject: Subject) -> Layout | None:
        if not isinstance(other, TableLayout):
            return carried_values.join(self._one_by_one(), other, subject)
        if other.length != self.length:
            return ListLayout.of([carried_values.Number(x.kind) for x in (self, other)], subject)
        if other.kind != self.kind:
            return self._one_by_one().joined(other._one_by_one(), subject)
        theirs = other.fixed.get
        fixed = {n: x for n, x in self.fixed.items() if x == theirs(n) and same(x, theirs(n))}
        return replace(self, fixed=fixed)

    def __str__(self) -> str:
        return f"a {self.container.__name__} of {self.length}"


def _stored(layout: Layout) -> Layout:
    """A layout for rows, which cannot refer to one particular tensor."""
    if isinstance(layout, Same):
        return carried_values.varying(layout.value, (tuple, list, dict))
    if isinstance(layout, carried_values.ContainerLayout):
        return carried_values.ContainerLayout(
            layout.kind, layout.static, tuple(map(_stored, layout.children))
        )
    return layout


def _packed(size: Dim, columns: Sequence[TensorList]) -> list[Tensor]:
    return [dim_tensor(size), *(tensor for column in columns for tensor in column.storage)]


class StagedList(Composite, StagedSequence):
    """What a Python list becomes once its length is staged.

    The Python list, its `_home`, keeps it as a last item, so that all its names find it.
    """

    def __init__(self, layout: ListLayout, tensors: Sequence[Tensor]) -> None:
        self._state = layout, list(tensors)
        self._home: list[Any] | None = None
        self._moves = 0  # How many changes were more than an `append`.
        self._function: Any = None  # What was being traced when it got its home.

    @classmethod
    def of(cls, items: Iterable[Any]) -> StagedList:
        items = list(items)
        layout = ListLayout.of(map(Same, items), Subject(_ITEM, user_site()))
        return note_birth(cls(layout, layout.encode(items)))

    @classmethod
    def unstacked(cls, tensor: Tensor) -> StagedList:
        rows = TensorList.unstacked(tensor)
        element = carried_values.Slot(tensor._type.with_shape(tensor._type.dims[1:]))
        return cls(
            ListLayout.of([element], Subject(_ITEM, user_site())), _packed(rows.size, [rows])
        )

    def _layout(self) -> ListLayout:
        return self._state[0]

    @property
    def _tensors(self) -> list[Tensor]:
        return self._state[1]

    @property
    def size(self) -> Tensor:
        return self._tensors[0]

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return _Static(self._layout()), tuple(self._tensors)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Any:
        staged = cls(static.layout, parts)
        if current.trace is not None or not isinstance(parts[0], Tensor):
            return staged
        items = [staged._read(index) for index in range(int(staged.size))]
        return trees.map_leaves(lambda x: convert(x) if weak_numbers.kind_of(x) else x, items)

    def _read(self, index: Dim) -> Any:
        layout = self._layout()
        if layout.element == ANYTHING:
            raise IndexError("list index out of range")
        rows = (column.read(index) for column in layout.columns(self._tensors))
        return usable(layout.element.decode(rows))

    def _update(
        self, layout: ListLayout, tensors: Sequence[Tensor], keeps_places: bool = False
    ) -> None:
        mutation_log.will_change(Contents(self))
        self._moves += not keeps_places
        self._state = layout, list(tensors)

    def _widened(self, item: Any) -> tuple[ListLayout, list[Tensor]]:
        layout = ListLayout.of([self._layout().element, Same(item)], Subject(_ITEM, user_site()))
        return layout, layout.encode(self)

    def _checked(self, key: Any) -> Tensor:
        key = key + 0 if weak_numbers.kind_of(key) == "b" else key
        index = dim_tensor(shaping.to_dim(key))
        index = choose(index < 0, index + self.size, index)
        check((index >= 0) & (index < self.size), lambda: IndexError("list index out of range"))
        return index

    def _snapshot(self) -> StagedList:
        twin = StagedList(*self._state)
        twin._state = self._state  # Which is how `carried_values.same` knows it unchanged.
        return twin

    def _row_classes(self) -> set[type]:
        return _classes(self._layout().element)

    def _sharing_rows(self) -> None:
        if current.trace is not None:
            container_aliases.aliases().shared |= self._row_classes()

    def copy(self) -> StagedList:
        self._sharing_rows()
        return note_birth(self._snapshot())

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> StagedList:
        return note_birth(self._snapshot())

    def append(self, item: Any) -> None:
        (layout, tensors), index = self._widened(item), self.size
        self._update(layout, layout.appended(tensors, item), keeps_places=True)
        container_aliases.note_rows(item, is_stored=True)
        loops = [notes for notes in mutation_log.state.journals if notes.loop is not None]
        if loops and (birth_of(item) or loops[-1].start) < loops[-1].start:
            container_aliases.note_repeats([item, item])  # Each iteration adds the same object.
        self._linked(item, index, is_copy=False)

    def _row(self, index: Dim) -> Any:
        item = self._read(index)
        container_aliases.note_rows(item, is_stored=False)
        return self._linked(item, dim_tensor(shaping.to_dim(index)), is_copy=True)

    def _linked(self, item: Any, index: Tensor, is_copy: bool) -> Any:
        """`item`, whose changes go to the row at `index` too, for as long as that stays put."""
        moves, trace = self._moves, current.trace
        region = None if is_copy or trace is None else trace.region  # Only there is it a row.

        def apply(change: container_aliases.Change) -> None:
            if moves == self._moves and (region is None or region in trace.regions):  # type: ignore[union-attr]
                stored = self._read(index)
                change(stored)
                self._write(index, forwarded(stored), keeps_places=True)

        def read() -> Any:
            return self._row(index) if moves == self._moves else None

        return container_aliases.link(item, [], index, apply, read if is_copy else None)

    def extend(self, items: Any) -> None:
        from headrace._src.pylang.iteration import for_each

        for_each(items, self.append, mutation_log.Scope([self]).carrying(Contents(self)))

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        container_aliases.detach(item)
        del self[index]
        return item

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice):
            self[key] = []
        elif isinstance(key, int) and key == -1:
            self._update(self._layout(), [self._checked(key), *self._tensors[1:]])
        elif isinstance(key, int) and key == 0 and self._has_static_rows():
            self._checked(key)
            columns = [rows.without_first() for rows in self._layout().columns(self._tensors)]
            self._update(self._layout(), _packed(self.size - 1, columns))
        else:
            index = self._checked(key)
            self._update(
                *self._slice(slice(index)).__iadd__(self._slice(slice(index + 1, None)))._state
            )

    def _has_static_rows(self) -> bool:
        return all(shapes.is_static(type_.shape) for type_ in self._layout().element.types())

    def remove(self, wanted: Any) -> None:
        del self[self.index(wanted)]

    def count(self, wanted: Any) -> Any:
        from headrace._src.pylang.conversion import converted

        return converted(consuming_builtins.count)(self, wanted)

    def index(self, wanted: Any) -> Any:
        from headrace._src.pylang.conversion import converted

        return converted(consuming_builtins.index)(self, wanted)

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        from headrace._src.pylang.conversion import converted

        converted(consuming_builtins.sort)(self, key or consuming_builtins.itself, reverse)

    def clear(self) -> None:
        self._update(self._layout(), [dim_tensor(0), *self._tensors[1:]])

    def reverse(self) -> None:
        self._update(*self._slice(slice(None, None, -1))._state)

    def insert(self, index: Any, item: Any) -> None:
        self._update(*(self[:index] + [item] + self[index:])._state)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self._row(self._checked(key))
        self._sharing_rows()
        return self._slice(key)

    def _slice(self, key: slice) -> StagedList:
        layout, places = self._layout(), shaping.iota(self.size)[key]
        if layout.element == ANYTHING:
            return note_birth(self._snapshot())

        def step(*tensors: Tensor) -> list[Tensor]:
            return layout.appended(tensors, self._read(shaping.row(places, tensors[0])))

        (count,) = shaping.dims_of(places)
        part = regions.repeat(
            lambda size, *_: size < count, step, layout.encode([]), layout.types()
        )
        return note_birth(StagedList(layout, part))

    def __setitem__(self, key: Any, item: Any) -> None:
        if not isinstance(key, slice):
            container_aliases.note_rows(item, is_stored=True)
            self._write(self._checked(key), item)
        elif key.step is not None:
            raise _unsupported("be assigned a slice that has a step")
        else:
            before = self._slice(slice(0 if key.start is None else key.start))
            after = self._slice(slice(before.size, None))._slice(slice(self._slice(key).size, None))
            self._update(*before.__iadd__(item).__iadd__(after)._state)

    def _write(self, index: Tensor, item: Any, keeps_places: bool = False) -> None:
        layout, tensors = self._widened(item)
        pairs = zip(layout.columns(tensors), layout.row(item), strict=True)
        columns = [rows.write(index, part) for rows, part in pairs]
        self._update(layout, _packed(self.size, columns), keeps_places)

    def __eq__(self, other: object) -> Any:
        from headrace._src.pylang.conversion import converted

        if not isinstance(other, list | tuple | StagedList):
            return False
        return converted(consuming_builtins.equal)(self, other)

    def __ne__(self, other: object) -> Any:
        test = truth(self == other)
        return weak_numbers.weaken(~test) if isinstance(test, Tensor) else not test

    __hash__ = None  # type: ignore[assignment]

    def __lt__(self, other: Any) -> Any:
        raise _unsupported("be ordered against another")

    __le__ = __gt__ = __ge__ = __lt__

    def __format__(self, spec: str) -> str:
        raise _unsupported("become a string")

    def __imul__(self, times: Any) -> StagedList:
        self._update(*(self * times)._state)
        return self

    def __iadd__(self, items: Any) -> StagedList:
        self.extend(items)
        return self

    def __add__(self, items: Any) -> StagedList:
        return self.copy().__iadd__(items)

    def __radd__(self, items: Any) -> StagedList:
        return StagedList.of(items).__iadd__(self)

    def __mul__(self, times: Any) -> StagedList:
        from headrace._src.pylang.conversion import converted

        if not weak_numbers.kind_of(times):
            return NotImplemented
        return converted(consuming_builtins.repeated)(self, times)

    __rmul__ = __mul__

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self._as_tensor().__array__(dtype)

    def _mapped(self, function: Any, *others: Any, through: Any = None) -> Any:
        """`function` of each item and those beside it, called `through` another if given."""
        from headrace._src.pylang.conversion import converted

        apply = function if through is None else functools.partial(through, converted(function))
        return converted(consuming_builtins.mapped)(apply, self, *others)

    def _truth(self) -> Tensor:
        return self.size > 0

    def _staged_len(self) -> Tensor:
        return self.size

    def _column(self) -> TensorList:
        """The items as tensors."""
        element = self._layout().element
        example = usable(element.decode(iter(element.encode(NOTHING))))
        if isinstance(element, carried_values.ContainerLayout) and isinstance(example, Composite):
            convert(example)  # A ragged item must refuse now, for the op to try its other version.
        if isinstance(element, carried_values.Slot):
            return self._layout().columns(self._tensors)[0]
        from headrace._src.pylang.iteration import for_each

        tensors = StagedList.of([])
        scope = mutation_log.Scope([tensors]).carrying(Contents(tensors))
        for_each(self, lambda item: tensors.append(convert(item)), scope)
        column = tensors._layout().columns(tensors._tensors)[0]
        return TensorList(self.size, column.element, column.storage)

    def _as_tensor(self) -> Tensor:
        return convert([]) if self._layout().element == ANYTHING else self._column().stack()

    @property
    def dtype(self) -> Any:
        element = self._layout().element
        return (
            element.type.dtype
            if isinstance(element, carried_values.Slot)
            else self._as_tensor().dtype
        )

    def _sum(self) -> Tensor:
        check(self.size > 0, lambda: ValueError("`inputs` must be a list of at least one tensor."))
        return bind(Reduce, self._as_tensor(), axes=(0,), kind="sum")

    def _concat(self, axis: int) -> Tensor:
        return self._column().concat(axis)

    def __len__(self) -> int:
        size = regions.known(self.size)
        if size is not None:
            return int(size)
        raise StagingError(
            explained(
                "The length of this list depends on a staged branch or loop, and Python needs it.",
                "Loop over the list, index it, or make a tensor of it with `tf.stack`.",
            )
        )

    def __iter__(self) -> Iterator[Any]:
        return map(self._row, range(len(self)))

    def __repr__(self) -> str:
        return "<a list whose length is only known when the compiled function runs>"


def _unsupported(use: str) -> StagingError:
    return StagingError(
        explained(
            f"A list whose length depends on a staged branch or loop cannot {use}.",
            "Loop over a plain list, index it, or make a tensor of it with `tf.stack`.",
        )
    )


def _classes(layout: Layout) -> set[type]:
    if isinstance(layout, ListLayout):
        return {list, StagedList} | _classes(layout.element)
    if isinstance(layout, carried_values.ContainerLayout):
        return {layout.kind}.union(*map(_classes, layout.children))
    if isinstance(layout, carried_values.Optional):
        return _classes(layout.inner)
    return {Tensor} if isinstance(layout, carried_values.Slot) else set()


@dataclass(frozen=True)
class _Static:
    """Makes a layout hashable, as the static part of a composite must be."""

    layout: ListLayout = field(hash=False)


def forwarded(value: Any) -> Any:
    """The staged list that a Python list has become, or else the value itself."""
    if type(value) is list and value and type(value[-1]) is StagedList and value[-1]._home is value:
        trace = current.trace
        while trace is not None and trace.function is not value[-1]._function:
            trace = trace.parent
        return value if trace is None else value[-1]
    return value


class Contents(Place):
    """The items of a list, Python's or staged."""

    def __init__(self, owner: Any) -> None:
        if isinstance(owner, StagedList) and forwarded(owner._home) is owner:
            owner = owner._home
        super().__init__(owner, name="This list")

    def get(self) -> Any:
        items = forwarded(self.owner)
        if isinstance(items, StagedList):
            return items._snapshot()
        return [x for x in items if not (type(x) is StagedList and x._home is items)]

    def peek(self) -> Any:
        return tuple(self.owner[-_NEWEST:]) if isinstance(self.owner, list) else self.owner

    def set(self, value: Any) -> None:
        value, target = usable(value), forwarded(self.owner)
        if isinstance(self.owner, StagedList) and not isinstance(value, StagedList):
            value = StagedList.of(value)
        if not isinstance(value, StagedList):
            list.__setitem__(self.owner, slice(None), value)
        elif isinstance(target, StagedList):
            target._state = value._state
        elif type(self.owner) is not list:
            raise _unsupported(f"be a {type(self.owner).__name__}")
        else:
            staged = value._snapshot()
            staged._home, staged._function = self.owner, regions.active_trace().function
            self.owner.append(staged)
