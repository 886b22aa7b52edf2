"""Stages a pipeline's elements for a device, a chunk at a time, on a thread of the host.

Chunks go into the iterator's push-back buffer (`pushback`), and a launch only moves their
start. So whoever reads or saves the iterator, at any time, finds it where the loop is.
"""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.backends.cpu.program import Program
from headrace._src.core import shapes
from headrace._src.ir import types
from headrace._src.ir.nodes import Function, Region
from headrace._src.ir.types import BOOL, INDEX, TensorType, object_scalar
from headrace._src.prims.control import If, Try, While
from headrace._src.prims.layout import Room
from headrace._src.prims.pipelines import Holding, table_of
from headrace._src.runtime import pushback
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.pushback import Chunk
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, replay, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.trace import Trace, current, suspended

_CHUNK_BYTES, _MOST_ROWS = 16 << 20, 4096
# A loop may end at any time, so chunks start short, and none is long in the making.
_FIRST_ROWS, _GROWTH, _CHUNK_SECONDS = 16, 4, 0.05
_ERROR = TensorType(types.PYTHON)


def _capacity(element_bytes: Any) -> Any:
    """The rows of a chunk's columns, filled or not, so that XLA always sees one shape."""
    return shaping.clamp(_CHUNK_BYTES // shaping.at_least(element_bytes, 1), 2, _MOST_ROWS)


def _region(parameters: Sequence[TensorType], build: Callable[..., Sequence[Tensor]]) -> Region:
    assert current.trace is not None
    with current.trace.inside(Region(parameters)) as region:
        region.results = [value_of(x) for x in build(*map(staged, region.parameters))]
    return region


def _either(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> list[Tensor]:
    return bind(If, convert(condition), then=_region((), then), otherwise=_region((), otherwise))


def _staging_function(table: Table) -> Function:
    """From `(iterator, limit)` to `(count, columns..., found, element..., error)`.

    It stops early at the end, at an error, and at an element of another shape, which it gives.
    """
    element_types = table.element_types
    width = len(element_types)
    trace = Trace("stage_chunk", [TensorType(table.state_dtype), INDEX])
    iterator, limit = map(staged, trace.function.parameters)

    def pull() -> list[Tensor]:
        def advance() -> Any:
            held = bind(Holding, iterator, body=_region((), lambda: replay(table.next, [iterator])))
            return [*held, blank(_ERROR)]

        handler = _region([_ERROR], lambda error: [*map(blank, (BOOL, *element_types)), error])
        return bind(Try, body=_region((), advance), handler=handler)

    def rooms(element: Sequence[Tensor]) -> list[Tensor]:
        rows = _capacity(sum(shaping.product(shaping.dims_of(x)) * x.dtype.size for x in element))
        splits = [shaping.split_dims([rows, *shaping.dims_of(x)]) for x in element]
        return [
            bind(Room, *sizes, shape=shape, dtype=x.dtype)
            for x, (shape, sizes) in zip(element, splits, strict=True)
        ]

    def step(_: Tensor, count: Tensor, *rest: Tensor) -> list[Tensor]:
        columns, (found, *element, error) = rest[:width], pull()
        fits = found
        if not is_static:
            columns = _either(count == 0, lambda: rooms(element), lambda: columns)  # type: ignore[assignment]
            for column, x in zip(columns, element, strict=True):
                for a, b in zip(shaping.dims_of(column)[1:], shaping.dims_of(x), strict=True):
                    fits = fits & (a == b)

        def keep() -> Any:
            filled = [shaping.with_row(c, count, x) for c, x in zip(columns, element, strict=True)]
            has_room = (count + 1 < limit) & (count + 1 < shaping.dims_of(filled[0])[0])
            return [has_room, count + 1, *filled, *nothing]

        return _either(
            fits, keep, lambda: [convert(False), count, *columns, found, *element, error]
        )

    with suspended(), trace.active():
        is_static = all(shapes.is_static(type_.shape) for type_ in element_types)
        nothing = [blank(type_) for type_ in (BOOL, *element_types, _ERROR)]
        open_types = [type_.with_shape((None, *type_.dims)) for type_ in element_types]
        first = rooms(nothing[1:-1]) if is_static else list(map(blank, open_types))
        column_types = [x._type for x in first] if is_static else open_types
        carried = [BOOL, INDEX, *column_types, BOOL, *element_types, _ERROR]
        results = bind(
            While,
            *(convert(True), shaping.dim_tensor(0), *first, *nothing),
            condition=_region(carried, lambda goes_on, *_: [goes_on]),
            body=_region(carried, step),
        )
        trace.function.results = [value_of(x) for x in results[1:]]
    assert not trace.captures
    return trace.function


class _Stager:
    def __init__(self, table: Table) -> None:
        self.program = Program(_staging_function(table), always_compiled=True)
        self.most_rows = _FIRST_ROWS  # As many as the pipeline makes in a short while.
        self.first_rows = _FIRST_ROWS  # More, if the last loop over it was long.


_stagers: weakref.WeakKeyDictionary[Table, _Stager] = weakref.WeakKeyDictionary()


class Feeder:
    """Hands one run of a loop the chunks of an iterator. It must be closed.

    `send` starts a chunk on its way to the device, while that still works on the one before.
    """

    def __init__(self, iterator: Handle, send: Callable[[Chunk], Any]) -> None:
        self._send = send
        table = table_of(iterator)
        if table not in _stagers:
            _stagers[table] = _Stager(table)
        self._iterator, self._stager, self._types = iterator, _stagers[table], table.element_types
        self._chunk: Chunk | None = None
        self._thread: threading.Thread | None = None
        # The next launch goes first, or the device would wait for the stager to yield its core.
        self.has_launched = threading.Event()
        self._has_ended, self._rows_used = False, 0
        # The latest columns. Memory is pooled where it is freed, so the stager lets go last.
        self._made: list[Sequence[np.ndarray]] = []

    def chunk(self, needed: int) -> Chunk | None:
        """One with so many elements left, or None if the host must read the next ones."""
        if self._chunk is None or not len(self._chunk):
            self._rows_used += 0 if self._chunk is None else self._chunk.stop
            self._chunk = self._next_chunk()
        return self._chunk if self._chunk is not None and len(self._chunk) >= needed else None

    def _next_chunk(self) -> Chunk | None:
        self._wait()
        if not pushback.entries_of(self._iterator) and not self._has_ended:
            self._start(self._stager.first_rows)
            self._wait()
        entries = pushback.entries_of(self._iterator)
        first = entries[0] if entries else None
        if not isinstance(first, Chunk) or len(first.columns[0]) == 1:
            return None
        if len(entries) == 1 and not self._has_ended:
            self._start(_GROWTH * first.stop)
        return _at_full_length(first)

    def close(self) -> None:
        def drop_spent() -> None:
            pushback.replace(self._iterator, self._types, pushback.entries_of(self._iterator))
            self._chunk, self._made = None, []

        self._wait()
        if self._rows_used:
            self._stager.first_rows = max(self._rows_used // _GROWTH**2, _FIRST_ROWS)
        self._iterator.atomically(drop_spent)

    def _start(self, rows: int) -> None:
        def stage() -> None:
            self.has_launched.wait()
            self._iterator.atomically(self._stage, min(rows, self._stager.most_rows))

        self.has_launched.clear()
        self._thread = threading.Thread(target=stage, name="headrace-xla", daemon=True)
        self._thread.start()

    def _wait(self) -> None:
        self.has_launched.set()
        if self._thread is not None and self._thread.ident is not None:
            self._thread.join()
        self._thread = None

    def _stage(self, rows: int) -> None:
        entries, began, width = (
            pushback.entries_of(self._iterator),
            time.monotonic(),
            len(self._types),
        )
        del self._made[:-2]
        try:
            arguments = [object_scalar(self._iterator), np.array(rows, np.int64)]
            count, *results, error = self._stager.program.run(arguments)
        except Exception as lack_of_memory:
            entries.append(lack_of_memory)
        else:
            chunk, is_odd = Chunk(results[:width], int(count)), results[width]
            self._made.append(chunk.columns)
            # Among elements of ever new shapes, a lone one is not worth a loop of its own.
            entries.append(Chunk.of_one(chunk.element(0)) if is_odd and count == 1 else chunk)
            entries += [Chunk.of_one(results[width + 1 :])] if is_odd else []
            entries += [] if error.item() is None else [error.item()]
            self._has_ended = not count and not is_odd
            pace = int(count) / max(time.monotonic() - began, 1e-6)
            self._stager.most_rows = max(int(pace * _CHUNK_SECONDS), 2) if count else rows
            if count > 1:
                with contextlib.suppress(Exception):  # The loop tries again, and reports it.
                    self._send(chunk)
        pushback.replace(self._iterator, self._types, entries)


def _at_full_length(chunk: Chunk) -> Chunk:
    """A restored chunk has only its elements' rows, and would need XLA to compile again."""
    rows = _capacity(sum(column[0, ...].nbytes for column in chunk.columns))
    if len(chunk.columns[0]) < rows:
        longer = [np.zeros((rows, *c.shape[1:]), c.dtype) for c in chunk.columns]
        for target, column in zip(longer, chunk.columns, strict=True):
            target[: len(column)] = column
        chunk.columns = longer
    return chunk
