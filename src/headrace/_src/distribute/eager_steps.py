"""`strategy.run` outside any trace: Python runs for each replica, and they take turns.

A Variable has one cell, so a replica's own values are put there for the length of its turn.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.core import trees
from headrace._src.distribute import turns
from headrace._src.distribute.group import Group
from headrace._src.distribute.staged_steps import stream_offset
from headrace._src.distribute.values import PerReplica, leaves_of, regrouped
from headrace._src.function.modes import settings
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import random_keys, random_state, shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended
from headrace._src.tensor.variable import Variable

Contents = dict[Handle, np.ndarray]


def run(group: Group, call: Callable[[Any], Any], arguments: Any) -> Any:
    """`call(arguments)` is one replica's step."""
    leaves, tree = leaves_of(arguments)

    def take_step(place: int) -> Any:
        result = call(tree.build(PerReplica.part(leaf, place) for leaf in leaves))
        return trees.map_leaves(
            lambda x: convert(x) if isinstance(x, Variable) else x, result, False
        )

    with suspended(), _functions_as_python():
        cells = _Cells(group)
        try:
            results = group.in_turns(take_step, cells.switch)
            cells.bring_together()
        except BaseException:
            _store(cells.before)
            raise
    return regrouped(results)


@contextlib.contextmanager
def _functions_as_python() -> Iterator[None]:
    """A trace from outside a step would lack the step's exchanges, and the other way round."""

    def detour(function: Any, args: Any, kwargs: Any) -> Any:
        is_replica = turns.this_thread.turns is not None
        return (
            function.python_function(*args, **kwargs)
            if is_replica
            else function._call(args, kwargs)
        )

    name = f"replicas {id(detour)}"
    settings.set_detour(name, detour)
    try:
        yield
    finally:
        settings.set_detour(name, None)


def _store(contents: Contents) -> None:
    for cell, value in contents.items():
        cell.store(0, value)


def _digest(value: np.ndarray) -> int:
    return zlib.crc32(repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes())


def _is_same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.__array_interface__ == b.__array_interface__ or _digest(a) == _digest(b)


class _Cells:
    """What each replica has in the cells of the strategy's Variables, and of random streams."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self.before = {cell: cell.load(0) for cell in (*group.copies, *random_state.all_cells())}
        self._own = [dict(self.before) for _ in range(group.local_count)]
        stacks = {c: x.of_all() for c, x in group.copies.items() if x.rows is not None}
        self._stream = random_keys.global_position()._value.item()
        for number, own in enumerate(self._own, group.first_number):
            own |= {cell: stack[number]._concrete("a Variable") for cell, stack in stacks.items()}
            own[self._stream] = self._moved(own[self._stream], number)
        _store(self._own[0])

    def _moved(self, position: np.ndarray, replicas: int) -> np.ndarray:
        offset = stream_offset(convert(np.int64(replicas)))
        return (convert(position) + offset)._concrete("a random stream")

    def switch(self, old: int, new: int) -> None:
        for cell, copies in list(self._group.copies.items()):
            if cell not in self.before and copies.first_value is not None:
                for contents in (self.before, *self._own):
                    contents[cell] = copies.first_value
                copies.first_value = None
        self._own[old] = {cell: cell.load(0) for cell in self.before}
        _store(self._own[new])

    def bring_together(self) -> None:
        """The cells have the first replica's values. Where the others' differ, all are kept."""
        group = self._group
        self._stream.store(0, self._moved(self._own[0][self._stream], -group.first_number))
        known = {x.serial: (cell, x) for cell, x in group.copies.items() if cell in self.before}
        changes = [
            [np.array(list(self._changes(own, known)), np.int64).reshape(-1, 2)]
            for own in self._own
        ]
        digests = [dict(rows.tolist()) for (rows,) in group.workers.share(changes, "changes")]
        for serial in sorted({serial for each in digests for serial in each}):
            cell, copies = known[serial]
            if copies.rows is None and len({each.get(serial) for each in digests}) == 1:
                continue
            parts = [Tensor(own[cell], copies.type.dtype) for own in self._own]
            if copies.can_differ:
                copies.make_rows()
                copies.keep(group.workers.join(shaping.stack(parts)))
            else:
                cell.store(0, group.workers.first(parts[:1])[0]._concrete("a Variable"))

    def _changes(self, own: Contents, known: dict[int, Any]) -> Iterator[tuple[int, int]]:
        for serial, (cell, copies) in known.items():
            if copies.rows is not None or not _is_same(own[cell], self.before[cell]):
                yield serial, _digest(own[cell])
