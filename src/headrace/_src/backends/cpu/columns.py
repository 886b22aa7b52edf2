"""One loop that sums the columns of several formulas, so that what they share is read once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import loops
from headrace._src.backends.cpu.arrays import Array
from headrace._src.backends.cpu.indices import Index
from headrace._src.core import dtypes
from headrace._src.prims.dims import all_same, product

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering

# A block of rows is summed in float32, and the blocks in float64.
_BLOCK_ELEMENTS, _FEWEST_ROWS, _MOST_ROWS = 1 << 14, 32, 256


def sum_columns(k: Lowering, terms: Sequence[Array], leading: int) -> list[Array]:
    def total(x: Array, count: int) -> Array:
        return k.reduce(x, range(count), lambda a, b: a + b, k.literal(0, dtypes.float64))

    dims = terms[0].dims
    if not all(all_same(x.dims, dims) and not x.row_caches for x in terms):
        return [total(x, leading) for x in terms]
    outer, columns = dims[:leading], dims[leading:]
    # A short last axis of the rows is an inner loop, which saves dividing for each row.
    has_inner = leading > 1 and isinstance(outer[-1], int) and 0 < outer[-1] <= _MOST_ROWS
    outer, inner = (outer[:-1], outer[-1:]) if has_inner else (outer, [])
    rows = min(max(_BLOCK_ELEMENTS // product(columns), _FEWEST_ROWS), _MOST_ROWS)
    height, length = max(rows // product(inner), 1), product(outer)
    count = (length + height - 1) // height
    partials = k.allocate([count, len(terms), *columns], dtypes.float32)

    def sum_blocks(begin: Any, end: Any) -> None:
        with k.code.loop(end, begin) as block:
            sums = partials.viewed(partials.dims[1:], block * product(partials.dims[1:]))
            k.code.fill_bytes(sums.data, 0, 4 * sums.size)
            bottom = k.code.value((block + 1) * height)
            with k.code.loop((bottom < length).select(bottom, length), block * height) as row:
                first = loops.unravel(row, outer)
                with loops.nest(k, inner) as steps:

                    def add(index: Index) -> None:
                        place = index.at([*first, *steps, *index[:]])
                        for number, value in enumerate([x.at(place) for x in terms]):
                            cell = index.at([number, *index[:]])
                            k.store(sums, cell, sums.at(cell) + value)

                    loops.each(k, columns, add, vectors=True, spends=False)

    k.spend(product(dims))
    loops.shared(k, count, [height, *inner, *columns], sum_blocks)
    totals = total(partials, 1)
    starts = ([number, *[0] * len(columns)] for number in range(len(terms)))
    blocks = (k.window(totals, start, [1, *columns], [1] * len(start)) for start in starts)
    return [k.copied(k.reshape(block, columns)) for block in blocks]
