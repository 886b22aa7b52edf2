"""The writing system of each code point."""

from __future__ import annotations

import functools

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.indexing import gather
from headrace._src.ops.sorting import searchsorted
from headrace._src.ops.text.character_sets import script_table
from headrace._src.ops.versions import UNARY
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended


@functools.cache
def _table() -> tuple[Tensor, Tensor]:
    """The code points at which the script changes, and the script before each and after all."""
    table = script_table()
    with suspended():
        return convert(table["changes"], dtypes.int32), convert(table["scripts"], dtypes.int32)


@public(ragged=UNARY)
def unicode_script(input: TensorLike, name: str | None = None) -> Tensor:
    """ICU's number for the script of each int32 code point, such as 25 for Latin, or else -1."""
    points, (changes, scripts) = convert(input, dtypes.int32), _table()
    runs = searchsorted(changes, shaping.flatten(points), side="right")
    return shaping.reshape(gather(scripts, runs), shaping.dims_of(points))
