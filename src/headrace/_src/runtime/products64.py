"""The matrix kernels for float64."""

from __future__ import annotations

from headrace._src.kernel.subset import kernel, view
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import products, tiles
from headrace._src.runtime.products import Product
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import Sweep


@kernel
def transpose(
    target: Ptr[float], target_stride: int, source: Ptr[float], stride: int, rows: int, columns: int
) -> None:
    tiles.transpose(target, target_stride, source, stride, rows, columns)


@kernel
def sweep(job: Sweep) -> None:
    tiles.sweep(job, float)


@kernel
def pack(
    job: Sweep, target: Ptr[float], source: Ptr[float], step: int, column: int, steps: int
) -> None:
    tiles.pack_any(job, target, source, (step, column), steps, float, transpose)


@kernel
def _blocks(job: Product, begin: int, end: int) -> None:
    products.multiply_blocks(job, begin, end, float, (sweep, pack, transpose))


@kernel
def multiply(context: Context, job: Product) -> bool:
    return products.multiply(context, job, view(Bytes, _blocks), float)
