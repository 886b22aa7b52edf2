"""Machine code for matrix products and large transposes: tiny ones inline, the rest by tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace.core import dtypes, shapes
from headrace.kernel.types import BYTE, pointer_to, size_of
from headrace.native import loops
from headrace.native.arrays import Array, Buffer, Lazy
from headrace.native.indices import Index, Lanes, is_int, offset_of
from headrace.prims.dims import product
from headrace.runtime import products32, products64
from headrace.runtime.tiles import Product

if TYPE_CHECKING:
    from headrace.native.lowering import Lowering

_KERNELS: dict[Any, Any] = {dtypes.float32: products32, dtypes.float64: products64}
_LARGEST_INLINE = 512  # Multiplications.
_SMALLEST_TILED = 1 << 14  # Elements of a matrix that is worth transposing by tiles.


def multiply(
    k: Lowering, a: Array, b: Array, dims: Sequence[Any], inner: Any, flip_a: bool, flip_b: bool
) -> Array:
    dtype, (rows, columns) = a.dtype, dims[-2:]
    if dtype.is_half:
        a, b = (k.dense(Lazy(dtypes.float32, x.dims, x.at, [x], True)) for x in (a, b))
        wide = multiply(k, a, b, dims, inner, flip_a, flip_b)
        return k.copied(Lazy(dtype, dims, wide.at, [wide], True))
    work = shapes.static_size([rows, inner, columns])
    if dtype not in _KERNELS or (work is not None and work <= _LARGEST_INLINE):
        return _inline(k, a, b, dims, inner, flip_a, flip_b)
    if is_int(columns, 1) and not flip_a and len(b.dims) == 2:
        vector = k.broadcast(k.reshape(b, [inner]), a.dims)
        terms = Lazy(dtype, a.dims, lambda i: a.at(i) * vector.at(i), [a, vector], True)
        sums = k.reduce(terms, [len(a.dims) - 1], lambda x, y: x + y, k.literal(0, dtype))
        return k.reshape(k.dense(sums), dims)
    if flip_a and shapes.typical_size(a.dims[-2:]) >= _SMALLEST_TILED and _is_wide(a.dims[-1]):
        a, flip_a = transposed(k, a), False
    target = k.allocate(dims, dtype)
    k.spend(product(dims) * inner >> 2)
    if len(b.dims) == 2 and not flip_a:
        dims, rows = dims[-2:], product(dims[:-1])
    job = k.code.stack(BYTE, size_of(Product)).to(pointer_to(Product))
    facts = {
        **{"rows": rows, "inner": inner, "columns": columns},
        **{"a_row": 1 if flip_a else inner, "a_inner": rows if flip_a else 1},
        **{"b_inner": 1 if flip_b else columns, "b_column": inner if flip_b else 1},
    }
    with loops.nest(k, dims[:-2]) as batch:
        for name, matrix in (("a", a), ("b", b), ("c", target)):
            place = Index(Lanes(k.code), batch)
            own = matrix.dims[:-2] if batch else []
            number = offset_of(k.unbroadcast(place, own, dims[:-2])[:], own)
            facts[name] = matrix.data + number * product(matrix.dims[-2:])
        for name, fact in facts.items():
            job.field(name)[0] = fact
        k.call(_KERNELS[dtype].multiply, k.context, job)
    return target


def _is_wide(columns: Any) -> bool:
    """Whether going down a column touches a new cache line, and often the same set, each step."""
    return not isinstance(columns, int) or columns >= 128


def can_tile(x: Array) -> bool:
    size = shapes.typical_size(x.dims[-2:])
    return x.dtype in _KERNELS and isinstance(x, Buffer) and size >= _SMALLEST_TILED


def transposed(k: Lowering, x: Array) -> Buffer:
    """`x` with its last two axes swapped."""
    *batch, rows, columns = x.dims
    target = k.allocate([*batch, columns, rows], x.dtype)
    strip = 32
    strips = (rows + strip - 1) >> 5

    def transpose_strips(begin: Any, end: Any) -> None:
        with k.code.loop(end, begin) as number:
            matrix, top = number // strips * (rows * columns), number % strips * strip
            left = k.code.value(rows - top)
            source, height = x.data + matrix + top * columns, (left < strip).select(left, strip)
            kernel = _KERNELS[x.dtype].transpose
            k.call(kernel, target.data + matrix + top, rows, source, columns, height, columns)

    k.spend(x.size)
    loops.shared(k, product(batch) * strips, [strip, columns], transpose_strips)
    return target


def _inline(
    k: Lowering, a: Array, b: Array, dims: Sequence[Any], inner: Any, flip_a: bool, flip_b: bool
) -> Buffer:
    target = k.allocate(dims, a.dtype)
    k.spend(target.size * inner)

    def term(place: Index, step: Any) -> Any:
        *batch, row, column = place[:]
        here = place.inside(batch)
        left = k.unbroadcast(here, a.dims[:-2], dims[:-2])[:]
        right = k.unbroadcast(here, b.dims[:-2], dims[:-2])[:]
        x = a.at(here.at([*left, *((step, row) if flip_a else (row, step))]))
        return x * b.at(here.at([*right, *((column, step) if flip_b else (step, column))]))

    def compute(place: Index) -> None:
        total = k.code.variable(k.literal(0, a.dtype).splat(place.width))
        for step in loops.unrolled(k, inner):
            total.value += term(place, step)
        k.store(target, place, total.value)

    k.each(dims, compute, [a, b])
    return target
