"""The matrix kernels for float32."""

from __future__ import annotations

from headrace._src.kernel.subset import kernel, view
from headrace._src.kernel.types import F32, Bytes, Ptr
from headrace._src.runtime import products, tiles
from headrace._src.runtime.products import Product
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import Sweep


@kernel
def transpose(
    target: Ptr[F32], target_stride: int, source: Ptr[F32], stride: int, rows: int, columns: int
) -> None:
    tiles.transpose(target, target_stride, source, stride, rows, columns)


@kernel
def sweep(job: Sweep) -> None:
    tiles.sweep(job, F32)
    if job.bias:
        tiles.finish(job, F32)


@kernel
def pack(
    job: Sweep, target: Ptr[F32], source: Ptr[F32], step: int, column: int, steps: int
) -> None:
    tiles.pack_any(job, target, source, (step, column), steps, F32, transpose)


@kernel
def pack_whole(
    target: Ptr[F32], source: Ptr[F32], inner: int, columns: int, step: int, column: int
) -> None:
    """For a product that `is_packed`."""
    job = tiles.local(Sweep)
    job.width, job.b_step = columns, tiles.panel_width(F32)
    job.b_panel = inner * job.b_step
    pack(job, target, source, step, column, inner)


@kernel
def _blocks(job: Product, begin: int, end: int) -> None:
    products.multiply_blocks(job, begin, end, F32, (sweep, pack, transpose))


@kernel
def multiply(context: Context, job: Product) -> bool:
    return products.multiply(context, job, view(Bytes, _blocks), F32)
