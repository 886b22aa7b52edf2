"""The matrix kernels for float64."""

from __future__ import annotations

from headrace._src.kernel.subset import kernel, view
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import tiles
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import Product


@kernel
def transpose(
    target: Ptr[float], target_stride: int, source: Ptr[float], stride: int, rows: int, columns: int
) -> None:
    tiles.transpose(target, target_stride, source, stride, rows, columns)


@kernel
def _blocks(job: Product, begin: int, end: int) -> None:
    tiles.multiply_blocks(job, begin, end, float, transpose)


@kernel
def multiply(context: Context, job: Product) -> None:
    tiles.multiply(context, job, view(Bytes, _blocks), float)
