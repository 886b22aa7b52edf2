"""A stage of a pipeline: a small state machine, written once, in staged Python.

`start` gives the state of a new iterator, and `next` its next element. Both are converted and
traced, never run eagerly, so their `if` and `while` may test tensors. State is cells, valid
wherever an error or an interrupt may come, so a stage needs no locks and no code to save itself.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.sites import Site, user_site, users_call
from headrace._src.data.engine.structure import Structure
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.probes import Border
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import unread
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.trace import current

INFINITE, UNKNOWN = -1, -2


class Step(NamedTuple):
    """What `next` gives: whether there was an element, and if so, its tensors."""

    found: Tensor
    tensors: tuple[Tensor, ...]


_labels_made = itertools.count()


@dataclasses.dataclass(frozen=True)
class Label:
    """What a profile knows a stage by. It is equal for a pipeline that is built again."""

    name: str
    kind: str
    site: Site
    call: Hashable
    depth: int
    order: int = dataclasses.field(compare=False, default_factory=lambda: next(_labels_made))


class Extent(NamedTuple):
    """How large a pipeline is, up to a stage. See `sealing`."""

    depth: int
    traced: int  # Stages that are traced with it, each as often as it is read.
    total: int  # With those behind sealed handles.


class Stage:
    """Once `next` has given the end, it keeps giving it. It calls its upstream's `next` in one
    place, since each call is a copy of the pipeline."""

    runs_user_code = False  # In Python, by itself and not in a traced function.
    has_workers = False
    is_helper = False  # It has another stage's `label`, and a profile counts that one's elements.
    options: Any = None  # From `with_options`: its own and those of its sources.
    never_fails = False
    only_moves = False  # It gives elements of its one source, and never looks into them.
    saved_as: str | None = None  # Its name in saved states, if not its class's. "" leaves it out.
    nesting = 3  # Tracing its call of the upstream goes this deep, where that of a `map` goes 1.

    def __init__(self, structure: Structure, *sources: Stage) -> None:
        self.structure = structure
        self.sources = sources
        self.extent: Extent = Extent(
            self.nesting + max((source.extent.depth for source in sources), default=0),
            1 + sum(source.extent.traced for source in sources),
            1 + sum(source.extent.total for source in sources),
        )
        self.site = user_site()
        depth = 1 + max((source.label.depth for source in sources), default=0)
        kind, (name, call) = type(self).__name__, users_call()
        self.label: Label = Label(name or kind, kind, self.site, call, depth)

    @property
    def source(self) -> Stage:
        return self.sources[0]

    def rebuilt(self, *sources: Stage, **changes: Any) -> Self:
        """A copy with other sources and attributes."""
        twin = copy.copy(self)
        for name in list(vars(twin)):
            if isinstance(getattr(type(self), name, None), functools.cached_property):
                del vars(twin)[name]
        vars(twin).update(changes, sources=sources)
        return twin

    def cardinality(self) -> Dim:
        """The number of elements, INFINITE or UNKNOWN."""
        return UNKNOWN

    def start(self) -> State:
        raise NotImplementedError

    def next(self, state: State) -> Step:
        raise NotImplementedError

    def started(self) -> State:
        with self._at_own_line():
            state = converted(self.start)()
        state.stage = self
        return state

    def mark_border(self, *found: Tensor) -> None:
        """For a profile: where `next` begins, and where it ends with `found`."""
        counted = [convert(False) if self.is_helper else each for each in found]
        bind(Border, *counted, stage=Opaque(self.label))

    def element(self, tensors: Sequence[Tensor]) -> Step:
        return self.step(convert(True), tensors)

    def end(self) -> Step:
        return self.step(convert(False), [unread(type_) for type_ in self.structure.types])

    def step(self, found: Tensor, tensors: Sequence[Tensor]) -> Step:
        pairs = zip(tensors, self.structure.types, strict=True)
        return Step(found, tuple(shaping.as_shape(x, type_.shape).__copy__() for x, type_ in pairs))

    @contextlib.contextmanager
    def _at_own_line(self) -> Iterator[None]:
        trace = current.trace
        assert trace is not None
        before, trace.site = trace.site, self.site
        try:
            yield
        finally:
            trace.site = before


def argument(value: Tensor | Dim, shape: Any = ()) -> Tensor:
    """A stage's count or array as an argument of the machine code, of which that knows only
    `shape`. So another value compiles nothing."""
    tensor = value if isinstance(value, Tensor) else Tensor(np.array(value, np.int64), dtypes.int64)
    tensor = tensor.cpu()
    if not isinstance(tensor._value, np.ndarray):
        return shaping.as_shape(tensor, tuple(shape))
    assert current.trace is not None
    return staged(current.trace.argument_for(tensor._value, tensor._type.with_shape(shape)))


class Cell:
    """A field of an iterator. A Python int makes an int64. `type_` says how its shape may vary."""

    def __init__(self, initial: TensorLike, type_: TensorType | None = None) -> None:
        self.initial = convert(initial, dtypes.int64 if type(initial) is int else None)
        self.type = type_ or self.initial._type
        self.record: Any = None
        self.field = 0

    def first_value(self) -> Tensor:
        return shaping.fit(self.initial, self.type)

    def restart(self, fresh: Cell) -> None:
        self.set(fresh.first_value())

    def get(self) -> Tensor:
        """Read a buffer right before changing it and setting it again: that happens in place."""
        return bind(Read, self.record, field=self.field)

    def set(self, value: TensorLike) -> None:
        value = shaping.fit(convert(value, self.type.dtype), self.type)
        bind(Write, self.record, value, field=self.field)

    def add(self, amount: TensorLike) -> Tensor:
        """Returns the old value."""
        old = self.get()
        self.set(old + amount)
        return old


class KeptCell(Cell):
    """It keeps its value from one epoch of a `repeat` to the next."""

    def restart(self, fresh: Cell) -> None:
        pass


class KeyCell(Cell):
    """A random key. Only the first epoch `draws` it; those of a `repeat` derive it from the last,
    so that a saved state holds all that decides them."""

    def __init__(self, draw: Callable[[], Tensor], changes: bool = True) -> None:
        super().__init__(convert(0, dtypes.uint64))
        self._draw, self._changes = draw, changes

    def first_value(self) -> Tensor:
        return self._draw()

    def twin(self) -> KeyCell:
        """Another cell that is drawn and restarted alike."""
        return KeyCell(self._draw, self._changes)

    def skip_draw(self) -> None:
        """Leaves the first value to be copied from a twin."""
        self._draw = lambda: self.initial

    def restart(self, fresh: Cell) -> None:
        if self._changes:
            self.set(random_keys.mix(self.get(), -1))


class State:
    """Named cells, upstream states, and lists of them. The names are those of saved states."""

    stage: Stage

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(name) from None

    def cells(self, path: str = "") -> Iterator[tuple[str, Cell]]:
        """Each cell, under a name such as `Batch/upstream/Range/position`."""
        stage = self.__dict__.get("stage")
        if stage is not None and stage.saved_as == "":
            yield from self.upstream.cells(path)
            return
        path += "" if stage is None else f"{stage.saved_as or type(stage).__name__}/"
        for name, field in self.fields.items():
            is_list = isinstance(field, list | tuple)
            for place, item in enumerate(field if is_list else [field]):
                here = f"{path}{name}/{place}" if is_list else f"{path}{name}"
                if isinstance(item, Cell):
                    yield here, item
                else:
                    yield from item.cells(here + "/")

    def key_cells(self) -> list[KeyCell]:
        """The cells that hold random keys."""
        return [cell for _, cell in self.cells() if isinstance(cell, KeyCell)]

    def next(self) -> Step:
        with self.stage._at_own_line():
            self.stage.mark_border()
            step = self.stage.step(*converted(self.stage.next)(self))
            self.stage.mark_border(step.found)
            return step

    def restart(self) -> None:
        """Goes back to the start of the stage's dataset."""
        for (_, cell), (_, fresh) in zip(self.cells(), self.stage.started().cells(), strict=True):
            cell.restart(fresh)
