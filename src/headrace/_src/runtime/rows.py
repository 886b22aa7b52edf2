"""Kernels on the row splits of ragged tensors. They are called as those of `runtime.text` are."""

from __future__ import annotations

from headrace._src.kernel.subset import kernel
from headrace._src.kernel.types import Ptr
from headrace._src.runtime.structs import Context
from headrace._src.runtime.text.pieces import DONE


@kernel
def accumulate_lengths(context: Context, splits: Ptr[int], lengths: Ptr[int], count: int) -> int:
    splits[0] = 0
    for row in range(count):
        splits[row + 1] = splits[row] + lengths[row]
        if splits[row + 1] < splits[row]:
            return row
    return DONE


@kernel
def locate_values(
    context: Context, rows: Ptr[int], places: Ptr[int], splits: Ptr[int], count: int
) -> int:
    """The row of each value and its place there. The results have room for `splits[-1]`."""
    if splits[0] != 0:
        return 0
    for row in range(count - 1):
        if not splits[row] <= splits[row + 1] <= splits[count - 1]:
            return row + 1
        for value in range(splits[row], splits[row + 1]):
            rows[value], places[value] = row, value - splits[row]
    return DONE
