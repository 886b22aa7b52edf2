"""Where random numbers come from.

A *key* is a uint64 scalar. It names an endless sequence: `words(key, counters)` gives any of its
members, and `mix(key, *integers)` gives the key of an unrelated sequence. Both are pure.

A stateful draw takes one key from a *stream*, with `next_key`. There is the global stream, and
one for each op-level seed; `set_seed` restarts them all. Their state is in Variable cells, so a
traced function captures those cells, as do the functions and loops around it, and compiled code
gets the keys that eager code would.

A dataset stage makes the draws of a traced function independent of order and threads like this:

1. It traces the function inside `separate_op_seeds()`.
2. It finds the function's captures for which `is_stream(payload)`. They are not passed as they are.
3. When an iterator starts, it calls `fork(payload)` for each, and keeps that uint64 scalar in its
   state. This takes a key from the real stream, so it depends on the seed, the stage and the epoch.
4. For each element, it passes `local_stream(payload, forked, element_number)` in that capture's
   place: a new cell of the same dtype that nothing else sees.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.random import MASK, STRIDE, Random, word
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert, from_array
from headrace._src.tensor.trace import current, suspended

_CELL = types.handle(types.VARIABLE, [TensorType(dtypes.uint64)])
_ROOT = 0x243F6A8885A308D3  # Any constant would do: this is the fraction of pi.


def _as_key(number: int) -> Tensor:
    return from_array(np.array(number & MASK, np.uint64), dtypes.uint64)


def words(key: Tensor, counters: Tensor) -> Tensor:
    """The uint64 members of a key's sequence at integer `counters`, of any shape."""
    return bind(Random, key, counters, distribution="words", dtype=dtypes.uint64)


def mix(key: Tensor, *integers: TensorLike) -> Tensor:
    """A new key for each different list of integers. Their dtypes do not matter."""
    for number in integers:
        key = words(key, _as_key(number) if type(number) is int else convert(number))
    return key


def key_of(*integers: TensorLike) -> Tensor:
    """The key that depends on these integers alone."""
    return mix(_as_key(_ROOT), *integers)


def entropy() -> int:
    """64 bits from the operating system."""
    return int.from_bytes(os.urandom(8), "little")


class _Cell(Handle):
    """A uint64 of random state. One that is a stream's position knows the stream."""

    __slots__ = ("stream",)
    stream: _Stream | None

    def __reduce__(self) -> Any:
        """A copy goes on from where its stream is now, whatever the seed is where it is loaded."""
        if self.stream is None:
            return _copied_cell, (int(self.load(0)), False)
        with suspended():
            return _copied_cell, (int(self.stream.where()), True)


def _copied_cell(value: int, is_position: bool) -> _Cell:
    if not is_position:
        return _new_cell(value)._value.item()
    stream = _Stream(value)
    _copied_streams[stream] = value
    return stream.position._value.item()


def _new_cell(initial: int, stream: _Stream | None = None) -> Tensor:
    cell = _Cell(_CELL, [np.array(initial, np.uint64)])
    cell.stream = stream
    return Tensor(types.object_scalar(cell), _CELL)


def _read(cell: Tensor) -> Tensor:
    return bind(Read, cell, field=0)


def _write(cell: Tensor, value: Tensor) -> None:
    bind(Write, cell, value, field=0)


class _Stream:
    def __init__(self, position: int) -> None:
        self.position = _new_cell(position, self)

    def next_key(self) -> Tensor:
        if current.trace is not None:
            return self._advance()
        return self.position._value[()].atomically(self._advance_eagerly)

    def where(self) -> Tensor:
        """The position of its next draw."""
        return _read(self.position)

    def _advance(self) -> Tensor:
        return self._step_from(self.where())

    def _step_from(self, position: Tensor) -> Tensor:
        _write(self.position, position + _as_key(STRIDE))
        return mix(position, 0)

    def _advance_eagerly(self) -> Tensor:
        """`_advance` in Python's integers, which saves a small draw half of its time."""
        cell = self.position._value[()]
        position = int(cell.load(0))
        cell.store(0, np.array((position + STRIDE) & MASK, np.uint64))
        return _as_key(word(position, 0))


class _OpStream(_Stream):
    """Restarts at its first draw after a `set_seed`, which compiled code may have called."""

    def __init__(self, seed: int) -> None:
        super().__init__(0)
        self.seed = seed
        self.seen_generation = _new_cell(0)

    def where(self) -> Tensor:
        is_current = _read(self.seen_generation) == _read(_generation)
        first = mix(_read(_global_seed), self.seed)
        return bind(Select, is_current, _read(self.position), first)

    def _advance(self) -> Tensor:
        position = self.where()
        _write(self.seen_generation, _read(_generation))
        return self._step_from(position)

    _advance_eagerly = _advance


_global_stream = _Stream(entropy())
_global_seed = _new_cell(0)
_generation = _new_cell(1)  # Counts the calls of `set_seed`.
_op_streams: dict[int, _OpStream] = {}
# Those that came with a pickled dataset, and where each was then.
_copied_streams: weakref.WeakKeyDictionary[_Stream, int] = weakref.WeakKeyDictionary()


class _Scope(threading.local):
    separates_op_seeds = False
    draws: tuple[Draws, ...] = ()


_scope = _Scope()


def global_position() -> Tensor:
    """The cell that says where the global stream is."""
    return _global_stream.position


def set_seed(seed: TensorLike) -> None:
    """Restarts every stream. With None, the global one restarts at an unforeseeable place."""
    _write(_global_seed, _as_key(0) if seed is None else key_of(seed))
    _write(_global_stream.position, _as_key(entropy()) if seed is None else key_of(seed, -1, -1))
    _write(_generation, _read(_generation) + 1)


def has_seed() -> bool:
    """Whether `set_seed` was last given a number. Only for eager mode."""
    return bool(_read(_global_seed) != 0)


def reseed_process(seed: int) -> None:
    """`set_seed`, for the streams of pickled datasets too."""
    set_seed(seed)
    for stream, origin in list(_copied_streams.items()):
        _write(stream.position, key_of(origin, seed))


def seeded_key(seed: TensorLike) -> Tensor:
    """The key of the global seed (if there is one) and `seed`. It advances no stream."""
    return mix(_read(_global_seed), seed)


def next_key(seed: int | None = None) -> Tensor:
    """The next key of the global stream, or of the stream of an op-level seed."""
    if seed is None:
        stream = _global_stream
    elif _scope.separates_op_seeds and current.trace is not None:
        stream = _OpStream(seed)
    else:
        stream = _op_streams.get(seed) or _op_streams.setdefault(seed, _OpStream(seed))
    for draws in _scope.draws:
        draws.note(stream)
    return stream.next_key()


class Draws:
    """Where the streams were when a block began to draw from them."""

    def __init__(self) -> None:
        self._region = current.trace and current.trace.region
        self._starts: dict[_Stream, Tensor] = {}
        self.note(_global_stream)  # Now, as it may be drawn from only in a branch or a callee.

    def note(self, stream: _Stream) -> None:
        if stream not in self._starts and self._region is (current.trace and current.trace.region):
            self._starts[stream] = stream.where()

    @contextlib.contextmanager
    def again(self) -> Iterator[None]:
        """A block that draws the same numbers, and leaves the streams as they are."""
        positions = {stream: _read(stream.position) for stream in self._starts}
        for stream, start in self._starts.items():
            _write(stream.position, start)
        try:
            yield
        finally:
            for stream, position in positions.items():
                _write(stream.position, position)


@contextlib.contextmanager
def noting_draws() -> Iterator[Draws]:
    before = _scope.draws
    _scope.draws = (*before, Draws())
    try:
        yield _scope.draws[-1]
    finally:
        _scope.draws = before


@contextlib.contextmanager
def separate_op_seeds() -> Iterator[None]:
    """Each op with a seed that is traced in this block has its own copy of that seed's stream.

    So in a dataset's function, as in TensorFlow, an image and its mask flip alike for one seed.
    """
    before, _scope.separates_op_seeds = _scope.separates_op_seeds, True
    try:
        yield
    finally:
        _scope.separates_op_seeds = before


def is_stream(payload: Any) -> bool:
    """Whether a capture (see `Trace.captures`) is a cell of random state."""
    return type(payload) is np.ndarray and payload.shape == () and type(payload[()]) is _Cell


def is_global_seed(payload: np.ndarray) -> bool:
    """Whether such a cell holds the seed from which, with its own, an op's stream starts."""
    return payload.item() is _global_seed._value.item()


def fork(payload: np.ndarray) -> Tensor:
    """The uint64 scalar from which one pass over a dataset makes its `local_stream`s."""
    stream = payload.item().stream
    return _as_key(0) if stream is None else stream.next_key()


def local_stream(payload: np.ndarray, forked: Tensor, number: TensorLike) -> Tensor:
    """A handle to pass in place of the capture `payload`, for the element of this `number`."""
    # With every generation 0, no op's stream restarts.
    value = (
        _as_key(0) if payload.item().stream is None else mix(cast(forked, dtypes.uint64), number)
    )
    return bind(NewCells, value, dtype=_CELL)
