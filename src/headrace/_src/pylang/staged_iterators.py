"""Iterators that a staged loop can advance: over tensors, ranges, datasets, and their mixtures."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from headrace._src.control import branches, regions, weak_numbers
from headrace._src.core import dtypes
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedIterator, StagedLength
from headrace._src.core.sites import explained
from headrace._src.ir.types import INDEX
from headrace._src.pylang import container_aliases, mutation_log
from headrace._src.pylang.ledger import ledger, note_birth
from headrace._src.pylang.mutation_log import Scope
from headrace._src.pylang.places import Attribute, Place
from headrace._src.pylang.python_lists import StagedList, forwarded
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.subscripts import clamp
from headrace._src.tensor.trace import current

Consumer = Callable[[Any], Any]
Block = Callable[[], Any]
# Beyond this many rows, a comprehension over a tensor is a loop, not a copy of its code per row.
LONGEST_UNROLLED = 32
_LONGEST_LISTED = 10_000
_MOST_PULLS = 2048


class Stream:
    """An iterator whose state is in `places`."""

    length: int | None = None  # How many items are left, if that is known while tracing.
    is_counted = False  # Whether `has_more` alone says when it ends.

    def places(self) -> list[Place]:
        return []

    def has_more(self) -> Any:
        """A test with no effects, which is false only at the end."""
        return True

    def advance(self, consume: Consumer, end: Block, scope: Scope) -> None:
        """Calls one of the two, which change only `scope`. `has_more` must hold."""
        raise NotImplementedError

    def step(self, consume: Consumer, end: Block, scope: Scope) -> None:
        scope = scope.carrying(*self.places())
        branches.branch(self.has_more(), lambda: self.advance(consume, end, scope), end, scope)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.length is None:
            raise unstaged_iteration()
        if not self.length:
            raise StopIteration
        found: list[Any] = []
        self.advance(found.append, lambda: None, Scope())
        return found[0]


def unstaged_iteration() -> StagingError:
    return StagingError(
        explained(
            "Python cannot loop here over something whose length is only known at run time.",
            "A loop cannot be staged in a library or under `autograph=False`, nor in a generator",
            "that yields inside `try` or `with`, or that `next` steps through.",
            "Use the dataset's own `map`, `filter` and `flat_map`, a generator expression such as",
            "`(f(x) for x in dataset)`, or a plain `for` loop.",
        )
    )


def note_pull(iterator: StagedIterator) -> None:
    """Ends a loop of Python's own over an iterator, as while tracing that never sees its end."""
    pulls = ledger().pulls
    pulls[id(iterator)] += 1
    if pulls[id(iterator)] > _MOST_PULLS:
        raise unstaged_iteration()


class Counted(Stream):
    """`item(position)` for each position below `count`, which is None if there is no end."""

    is_counted = True

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count = weak_numbers.weaken(count) if isinstance(count, Tensor) else count
        self.item = item
        self.position: Any = 0
        note_birth(self)

    @property
    def length(self) -> int | None:  # type: ignore[override]
        is_known = type(self.count) is type(self.position) is int
        return max(self.count - self.position, 0) if is_known else None

    def places(self) -> list[Place]:
        return [Attribute(self, "position")]

    def has_more(self) -> Any:
        return self.count is None or self.position < self.count

    def advance(self, consume: Consumer, end: Block, scope: Scope) -> None:
        consume(self.take())

    def take(self) -> Any:
        position = self.position
        mutation_log.assign(self, "position", position + 1)
        return self.item(position)

    def reversed(self) -> Counted:
        return Counted(self.count, lambda position: self.item(self.count - 1 - position))


class Listed(Counted):
    """The items of a staged list, which like Python's iterator sees the list change."""

    def __init__(self, items: StagedList, position: int = 0) -> None:
        self._items = container_aliases.identity(items)
        self.item = lambda position: self._list._row(position)
        self.position = position
        note_birth(self)

    @property
    def _list(self) -> StagedList:
        items = forwarded(self._items)
        return items if isinstance(items, StagedList) else StagedList.of(items)

    @property
    def count(self) -> Any:  # type: ignore[override]
        return weak_numbers.weaken(self._list.size)

    def reversed(self) -> Counted:
        count = self.count
        return Counted(count, lambda position: self.item(count - 1 - position))


class Pulled(Stream):
    """A dataset's iterator, which keeps its own state."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator

    def advance(self, consume: Consumer, end: Block, scope: Scope) -> None:
        has_value, element = self.iterator._pull()
        branches.branch(has_value, lambda: consume(element), end, scope)


class Zipped(Stream):
    def __init__(self, parts: Sequence[Stream], strict: bool = False) -> None:
        self.parts, self.strict = parts, strict
        is_repeated = len(set(map(id, parts))) < len(parts)  # One may then end between two steps.
        self.is_counted = not (strict or is_repeated) and all(part.is_counted for part in parts)

    @property
    def length(self) -> int | None:  # type: ignore[override]
        lengths = [p.length for p in self.parts if getattr(p, "count", 0) is not None]
        if None in lengths or (self.strict and len(set(lengths)) > 1):
            return None
        is_repeated = len(set(map(id, self.parts))) < len(self.parts)
        return None if is_repeated else min(lengths, default=None)  # type: ignore[type-var]

    def places(self) -> list[Place]:
        return [place for part in self.parts for place in part.places()]

    def has_more(self) -> Any:
        more = True
        for part in self.parts if self.is_counted else ():
            more = part.has_more() if more is True else more & part.has_more()
        return more

    def advance(self, consume: Consumer, end: Block, scope: Scope) -> None:
        def visit(*items: Any) -> None:
            if len(items) == len(self.parts):
                consume(items)
                return
            part = self.parts[len(items)]
            take = part.advance if self.is_counted else part.step
            take(lambda item: visit(*items, item), lambda: finish(len(items)), scope)

        def finish(ended: int) -> None:
            if self.strict and ended:
                raise ValueError(f"zip() argument {ended + 1} is shorter than argument 1")
            for part in self.parts[1:] if self.strict else ():
                part.step(too_long, lambda: None, scope)
            end()

        def too_long(item: Any) -> None:
            raise ValueError("zip() argument 1 is shorter than another")

        visit()


def is_staged(value: Any) -> bool:
    """Whether a `for` over the value is staged."""
    if current.trace is None:
        return False
    kind = type(value)
    return issubclass(kind, Operand | Stream) or any(
        hasattr(kind, hook) for hook in ("_pull", "_staged_len")
    )


def stream_of(value: Any) -> Stream:
    """Takes what `is_staged`, and any Python iterable whose items have a common type."""
    if isinstance(value, Stream):
        return value
    if isinstance(value, Operand):
        return _rows(convert(value))
    if isinstance(value, StagedList):
        return Listed(value)
    if isinstance(value, StagedIterator):
        return Pulled(value)
    if issubclass(type(value), StagedLength):
        if hasattr(value, "__getitem__") and not hasattr(value, "element_spec"):
            return Counted(shaping.to_dim(value._staged_len()), value.__getitem__)
        return Pulled(iter(value))
    if isinstance(value, range):
        return _progression(len(value), value.start, value.step)
    if isinstance(value, itertools.count):
        first = next(value)
        return _progression(None, first, next(value) - first)
    from headrace._src.pylang.item_access import select

    limit = None if isinstance(value, Sized) else _LONGEST_LISTED
    items = list(itertools.islice(value, limit))
    if len(items) == limit:
        raise StagingError(
            explained(
                "A Python iterator that may never end is stepped beside a tensor or a dataset.",
                "Make it a dataset too, as with `Dataset.from_tensor_slices(items).repeat()`.",
            )
        )
    return Counted(len(items), lambda position: select(items, position))


def row_count(tensor: Tensor) -> Any:
    """The first dimension, even of a tensor whose rank is unknown."""
    if tensor._type.shape is None:
        return host_call(lambda x: [np.array(len(x), np.int64)], [tensor], [INDEX])[0]
    if not tensor._type.rank:
        raise TypeError("Cannot iterate over a scalar tensor.")
    return shaping.dims_of(tensor)[0]


def _rows(tensor: Tensor) -> Counted:
    whole = tensor.__copy__()
    if whole._type.shape is None:
        return Counted(row_count(whole), whole.__getitem__)
    return Counted(row_count(whole), lambda position: shaping.row(whole, position))


def _progression(count: Any, start: Any, step: Any) -> Counted:
    def item(position: Any) -> Any:
        if type(start) is type(step) is int and (start, step) == (0, 1):
            return position
        if not any(isinstance(x, Tensor) for x in (start, step, position)):
            return start + position * step
        # As plain tensors, which spares the loop the checks of a Python int's range.
        kind = weak_numbers.widest(*map(weak_numbers.kind_of, (start, step, position)))
        first, stride, place = (weak_numbers.wide(x, kind) for x in (start, step, position))
        return weak_numbers.weaken(first + place * stride)

    return Counted(count, item)


def counter(start: Any) -> Counted:
    return _progression(None, _number(start), 1)


def _number(value: Any) -> Any:
    dim = shaping.to_dim(value)
    return weak_numbers.weaken(dim) if isinstance(dim, Tensor) else dim


def python_range(*bounds: Any) -> Counted:
    """`range` of bounds that may be tensors. Its items are Python ints."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, stop, step = map(shaping.to_dim, (start, stop, step))
    check(step != 0, lambda: ValueError("range() arg 3 must not be zero"))
    if type(step) is int and step == 1:
        count = stop if type(start) is int and start == 0 else stop - start
    else:
        count = clamp(-((start - stop) // step), 0, dtypes.int64.max)
    return _progression(count, _number(start), _number(step))


def tensor_range(first: Tensor, step: Tensor, length: Any) -> Counted:
    """The elements of a `tf.range`, without the tensor that would hold them all."""
    is_plain = regions.known(first) == 0 and regions.known(step) == 1

    def item(position: Any) -> Tensor:
        counted = cast(weak_numbers.wide(position, "i"), first.dtype)
        return counted if is_plain else counted * step + first

    return Counted(length, item)
