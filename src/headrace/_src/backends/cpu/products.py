"""Machine code for matrix products and large transposes: tiny ones inline, the rest by tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import loops
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy
from headrace._src.backends.cpu.indices import Index, Lanes, is_int, offset_of
from headrace._src.core import dtypes, shapes
from headrace._src.kernel.types import BOOL, BYTE, pointer_to, size_of
from headrace._src.prims.dims import product
from headrace._src.runtime import half_products, products32, products64
from headrace._src.runtime.products import Product
from headrace._src.runtime.tiles import STACK_BYTES

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering

_KERNELS: dict[Any, Any] = {dtypes.float32: products32, dtypes.float64: products64}
_LARGEST_INLINE = 512  # Multiplications.
_LARGEST_WIDENED = 1 << 16  # Up to so many, half types are simply copied to float32.
_SMALLEST_TILED = 1 << 14  # Elements of a matrix that is worth transposing by tiles.


def multiply(
    k: Lowering, a: Array, b: Array, dims: Sequence[Any], inner: Any, flip_a: bool, flip_b: bool
) -> Array:
    dtype, (rows, columns) = a.dtype, dims[-2:]
    work = shapes.static_size([rows, inner, columns])
    if dtype.is_half and (work is None or work > _LARGEST_WIDENED):
        return tiled(k, a, b, dims, inner, flip_a, flip_b, {"is_bfloat": dtype is dtypes.bfloat16})
    if dtype.is_half:
        a, b = (k.dense(Lazy(dtypes.float32, x.dims, x.at, [x], True)) for x in (a, b))
        wide = multiply(k, a, b, dims, inner, flip_a, flip_b)
        return k.copied(Lazy(dtype, dims, wide.at, [wide], True))
    if dtype not in _KERNELS or (work is not None and work <= _LARGEST_INLINE):
        return _inline(k, a, b, dims, inner, flip_a, flip_b)
    if is_int(columns, 1) and not flip_a and len(b.dims) == 2:
        return k.reshape(_dot_products(k, a, b, inner), dims)
    if is_int(rows, 1) and flip_b and len(dims) == 2:
        return k.reshape(_dot_products(k, b, a, inner), dims)
    if flip_a and _is_narrow(columns) and shapes.typical_size([rows]) > 2 * columns:
        # Vectors run along the result's rows, so its transpose fills them better.
        other = tiled(k, b, a, [*dims[:-2], columns, rows], inner, not flip_b, False)
        return k.copied(
            k.lazy(dims, lambda i: other.at(i.at([*i[:-2], i[-1], i[-2]])), [other], dtype=dtype)
        )
    return tiled(k, a, b, dims, inner, flip_a, flip_b)


def _dot_products(k: Lowering, matrix: Array, vector: Array, inner: Any) -> Array:
    spread = k.broadcast(k.reshape(vector, [inner]), matrix.dims)
    terms = Lazy(
        matrix.dtype, matrix.dims, lambda i: matrix.at(i) * spread.at(i), [matrix, spread], True
    )
    last = len(matrix.dims) - 1
    return k.dense(k.reduce(terms, [last], lambda x, y: x + y, k.literal(0, matrix.dtype)))


def tiled(
    k: Lowering,
    a: Array,
    b: Array,
    dims: Sequence[Any],
    inner: Any,
    flip_a: bool,
    flip_b: bool,
    options: dict[str, Any] | None = None,
) -> Buffer:
    """`options` are further fields of the `Product`."""
    kernels = half_products if a.dtype.is_half else _KERNELS[a.dtype]
    a, b, target = k.dense(a), k.dense(b), k.allocate(dims, a.dtype)
    k.spend(product(dims) * inner >> 2)
    *batch, rows, columns = dims
    if len(b.dims) <= 2 and not flip_a:
        batch, rows = [], product(dims[:-1])

    item = [rows, columns, (inner + 15) >> 4]
    is_shared = bool(batch) and loops.is_worth_sharing([*batch, *item])

    has_room = k.code.stack(BOOL)
    has_room[0] = True

    def multiply_matrices(begin: Any, end: Any) -> None:
        job = k.code.stack(BYTE, size_of(Product)).to(pointer_to(Product))
        facts = {
            **dict.fromkeys(["adds", "is_packed", "bias", "rectifies"], 0),
            **(options or {}),
            **{"rows": rows, "inner": inner, "columns": columns},
            **{"a_row": 1 if flip_a else inner, "a_inner": rows if flip_a else 1},
            **{"b_inner": 1 if flip_b else columns, "b_column": inner if flip_b else 1},
        }
        with k.code.loop(end, begin) as number:
            place = Index(Lanes(k.code), loops.unravel(number, batch) if batch else [])
            for name, matrix in (("a", a), ("b", b), ("c", target)):
                own = matrix.dims[:-2] if batch else []
                offset = offset_of(k.unbroadcast(place, own, batch)[:], own)
                facts[name] = matrix.data + offset * product(matrix.dims[-2:])
            for name, fact in facts.items():
                job.field(name)[0] = fact
            context = 0 if is_shared else k.context
            with k.code.when(~k.call(kernels.multiply, context, job), likely=False):
                has_room[0] = False

    k.stack_for_kernels = STACK_BYTES
    with k.stoppable():
        k.may_have_stopped = True
        if is_shared:
            loops.shared(k, product(batch), item, multiply_matrices)
        else:
            multiply_matrices(0, product(batch))
    k.require(has_room[0])
    return target


def _is_narrow(columns: Any) -> bool:
    return isinstance(columns, int) and columns <= 12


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

    def term(place: Index, step: Any) -> Any:
        *batch, row, column = place[:]
        here = place.inside(batch)
        left = k.unbroadcast(here, a.dims[:-2], dims[:-2])[:]
        right = k.unbroadcast(here, b.dims[:-2], dims[:-2])[:]
        x = a.at(here.at([*left, *((step, row) if flip_a else (row, step))]))
        return x * b.at(here.at([*right, *((column, step) if flip_b else (step, column))]))

    def compute(place: Index) -> None:
        total = k.code.variable(k.literal(0, a.dtype).splat(place.width))
        for (step,) in loops.unrolled(k, [inner]):
            total.value += term(place, step)
        k.store(target, place, total.value)

    k.each(dims, compute, [a, b], work=[inner])
    return target
