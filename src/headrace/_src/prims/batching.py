"""What `batch` rules share. Such a rule applies its primitive to every row of a batch at once.

`batch(emit, *operands, **attrs)` gets operands of which at least one *varies* from row to row, and
so has the rows along a new first axis. Its results all have that axis. It may return
NotImplemented, before it has built anything, to have the rows done one by one in a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from headrace._src.ir.primitive import AnyPrimitive, Primitive
from headrace._src.prims.interfaces import Emitter, Operand


class Batcher(Emitter, Protocol):
    """What a `batch` rule builds with."""

    count: Any  # The number of rows, as a dimension.

    def varies(self, *operands: Operand) -> bool:
        """Whether any of the rule's operands has the axis of rows."""

    def stacked(self, x: Operand, /) -> Operand:
        """An operand with the axis of rows, repeated along it if it does not vary."""

    def row_rank(self, x: Operand, /) -> int:
        """An operand's rank, without the axis of rows."""

    def aligned(self, x: Operand, row_rank: int, /) -> Operand:
        """An operand that broadcasts against rows of this rank as it did against one."""

    def move_axis(self, x: Operand, source: int, target: int, /) -> Operand: ...


def over_leading_axes(primitive: Primitive, emit: Batcher, *operands: Operand, **attrs: Any) -> Any:
    """The rule of a primitive whose operands all begin with the same batch axes, however many."""
    return emit(primitive, *map(emit.stacked, operands), **attrs)


def merged(emit: Batcher, x: Operand) -> Operand:
    """An operand whose own first axis has taken in the axis of rows."""
    _, own, *rest = emit.dims(x := emit.stacked(x))
    return emit.reshape(x, [emit.count * own, *rest])


def unmerged(emit: Batcher, x: Operand, like: Operand) -> Operand:
    """Splits a result's first axis into the rows and the first axis of the operand `like`."""
    own = emit.dims(like)[emit.varies(like)]
    return emit.reshape(x, [emit.count, own, *emit.dims(x)[1:]])


def over_first_axis(primitive: Primitive, emit: Batcher, *operands: Operand, **attrs: Any) -> Any:
    """The rule of a primitive whose arrays begin with one batch axis. Scalars are sizes."""
    arrays = [x for x in operands if emit.row_rank(x)]
    sizes = operands[len(arrays) :]
    if emit.varies(*sizes):
        return NotImplemented
    found = emit(primitive, *(merged(emit, x) for x in arrays), *sizes, **attrs)
    return unmerged(emit, found, arrays[0])


def row_numbers(emit: Batcher, row_rank: int) -> Operand:
    """An index for the axis of rows, beside indices whose rows have this rank."""
    return emit.reshape(emit.iota(emit.count), [emit.count, *[1] * row_rank])


def with_sizes(
    emit: Batcher, primitive: AnyPrimitive, x: Operand, sizes: Sequence[Operand], shape: Any
) -> Any:
    """For a primitive that takes a `shape`, which gains the axis of rows."""
    if emit.varies(*sizes):
        return NotImplemented
    if isinstance(emit.count, int):
        return emit(primitive, x, *sizes, shape=(emit.count, *shape))
    return emit(primitive, x, emit.count, *sizes, shape=(None, *shape))
