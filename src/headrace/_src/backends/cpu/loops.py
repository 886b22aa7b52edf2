"""Loop nests over a tensor's elements, with explicit vectors in the innermost."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu.arrays import Array
from headrace._src.backends.cpu.indices import Index, Lanes, Ramp, is_int
from headrace._src.core import shapes
from headrace._src.core.shapes import typical_size
from headrace._src.kernel.types import INT, Kind
from headrace._src.kernel.values import Val
from headrace._src.prims.dims import product
from headrace._src.runtime import pool

if TYPE_CHECKING:
    from headrace._src.backends.cpu.tensors import TensorEmitter

# The same on every CPU, so that the order of a sum depends on its shape alone.
WIDTH = 16
_LEAST_TO_SHARE = 1 << 15  # Elements in a piece of work that is worth handing to another thread.
_WORK_OF_A_FUNCTION = 4  # Such as `exp`, in elements of plain arithmetic.
_MOST_UNROLLED = 4


@contextlib.contextmanager
def nest(k: TensorEmitter, dims: Sequence[Any]) -> Iterator[list[Any]]:
    """Scalar loops, one in another. Yields their counters."""
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(k.code.loop(dim)) for dim in dims]


def unrolled(
    k: TensorEmitter, dims: Sequence[Any], most: int = _MOST_UNROLLED
) -> Iterator[Sequence[Any]]:
    """For a `for` statement: the coordinates of up to `most` cells one by one, or loop counters."""
    size = shapes.static_size(dims)
    if size is not None and size <= most:
        yield from itertools.product(*map(range, dims))
    else:
        with nest(k, dims) as counters:
            yield counters


def unravel(number: Any, dims: Sequence[Any]) -> list[Any]:
    coordinates = []
    for dim in reversed(dims[1:]):
        coordinates.append(number % dim)
        number = number // dim
    return [number, *reversed(coordinates)]


def is_worth_sharing(dims: Sequence[Any]) -> bool:
    return typical_size(dims) >= 2 * _LEAST_TO_SHARE


def shared(
    k: TensorEmitter, count: Any, item_dims: Sequence[Any], body: Callable[[Any, Any], None]
) -> None:
    """Has the thread pool call `body(begin, end)` for pieces of `[0, count)`, if it is large."""
    if is_worth_sharing([count, *item_dims]):
        _split(k, count, item_dims, body)
    else:
        body(0, count)


def _split(
    k: TensorEmitter, count: Any, item_dims: Sequence[Any], body: Callable[[Any, Any], None]
) -> None:
    least = 1 + _LEAST_TO_SHARE // (product(item_dims) + 1)
    k.note("threaded")
    k.call(pool.split, k.context, *k.code.outline(body, [INT, INT]), count, least, k.may_stop)
    k.may_have_stopped |= k.may_stop


def vector_width(count: int) -> int:
    """LLVM takes longer vectors of odd lengths apart, so they are padded."""
    return max(count, 1) if count <= 4 else 8 if count <= 8 else WIDTH


def across(
    k: TensorEmitter, length: Any, body: Callable[[Lanes, Any], None], vectors: bool
) -> None:
    """Calls `body(lanes, coordinate)` for the passes of a loop over `length` elements."""
    code = k.code

    def run(start: Any, width: int, mask: Val | None = None) -> None:
        lanes = Lanes(code, width, mask)
        body(lanes, Ramp(lanes, start) if width > 1 else start)

    def run_masked(start: Any) -> None:
        left = length - start
        left = (left > WIDTH).select(WIDTH, left).to(Kind("i", 32))
        run(start, WIDTH, code.lane_numbers(WIDTH, Kind("i", 32)) < left)

    if not vectors:
        with code.loop(length) as place:
            run(place, 1)
    elif isinstance(length, int):
        whole = max(length, 0) - length % WIDTH
        if whole > 0:
            with code.loop(whole, step=WIDTH) as start:
                run(start, WIDTH)
        if length > whole:
            lanes = Lanes.first(code, length - whole, vector_width(length - whole))
            body(lanes, Ramp(lanes, whole) if lanes.width > 1 else whole)
    elif k.masks_are_cheap:
        with code.loop(length, step=WIDTH) as start:
            run_masked(start)
    else:
        whole = length & -WIDTH
        with code.loop(whole, step=WIDTH) as start:
            run(start, WIDTH)
        with code.when(whole < length):
            run_masked(whole)


def each(
    k: TensorEmitter,
    dims: Sequence[Any],
    body: Callable[[Index], None],
    vectors: bool,
    spends: bool = True,
    shares: bool = False,
    work: Sequence[Any] = (),
) -> None:
    """Lanes run along the last axis. If it `shares`, other threads may run parts of it.

    `work` has the dimensions of what the body does for each element.
    """
    if shapes.static_size(dims) == 0:
        return
    if spends:
        k.spend(product(dims))
    shares = shares and is_worth_sharing([*dims, *work])

    def row(outer: Sequence[Any]) -> None:
        across(k, dims[-1], lambda lanes, at: body(Index(lanes, [*outer, at])), vectors)

    def some_rows(begin: Any, end: Any) -> None:
        with k.code.loop(end, begin) as first, nest(k, dims[split:-1]) as others:
            row([*unravel(first, dims[:split]), *others])

    if not dims:
        body(Index(Lanes(k.code), []))
    elif len(dims) == 1:
        line(k, dims[0], lambda lanes, at: body(Index(lanes, [at])), vectors, shares, work)
    elif shares:
        split = 2 if len(dims) > 2 and typical_size(dims[:1]) < 16 else 1
        shared(k, product(dims[:split]), [*dims[split:], *work], some_rows)
    elif len(dims) == 2 and typical_size(dims) <= WIDTH and vectors:
        for (number,) in unrolled(k, dims[:1]):  # So that a tiny matrix can stay in registers.
            row([number])
    else:
        with nest(k, dims[:-1]) as outer:
            row(outer)


def line(
    k: TensorEmitter,
    length: Any,
    body: Callable[[Lanes, Any], None],
    vectors: bool,
    shares: bool,
    work: Sequence[Any] = (),
) -> None:
    """`across`, in pieces for other threads if it `shares`."""
    step = WIDTH if vectors else 1

    def piece(begin: Any, end: Any) -> None:
        first, stop = begin * step, end * step
        if isinstance(length, int) and length % step == 0:
            with k.code.loop(stop, first, step) as start:
                across(k, step, lambda lanes, at: body(lanes, at + start), vectors)
        else:
            count = (stop < length).select(stop, length) - first
            across(k, count, lambda lanes, at: body(lanes, at + first), vectors)

    if shares:
        _split(k, (length + step - 1) // step, [step, *work], piece)
    else:
        across(k, length, body, vectors)


def each_of(
    k: TensorEmitter, array: Array, body: Callable[[Index], None], flat: bool, shares: bool = False
) -> None:
    """Like `each`, for a body that does not care along which axis the lanes run.

    A `flat` body takes offsets as well as coordinates, so one loop may serve.
    """
    dims, vectors = array.dims, array.has_vectors
    work = [1 + _WORK_OF_A_FUNCTION * len(array.costly)]
    if flat and array.flat:
        k.spend(array.size)
        shares = shares and vectors and is_worth_sharing([*dims, *work])
        line(k, array.size, lambda lanes, at: body(Index(lanes, None, at)), vectors, shares, work)
        return
    used = len(dims)
    while used > 1 and is_int(dims[used - 1], 1):
        used -= 1
    padding = [0] * (len(dims) - used)

    def padded(index: Index) -> None:
        body(index.at([*index[:], *padding]))

    each(k, dims[:used], padded, vectors, shares=shares and vectors, work=work)
