"""`tf.fingerprint`."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.casting import bitcast
from headrace._src.ops.elementwise import select
from headrace._src.ops.filling import filled
from headrace._src.prims.filling import FingerprintRows
from headrace._src.prims.strings import HashFast
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert


def _of_rows(x: Tensor) -> Tensor:
    rows, width = shaping.dims_of(x)
    length = width * x.dtype.size
    data = cast(x, dtypes.uint8) if x.dtype.is_bool else bitcast(x, dtypes.uint8)
    hashes = shaping.zeros([rows], dtypes.uint64)
    return filled(FingerprintRows, hashes, data, rows, length, work=rows * length)[0]


@public
def fingerprint(
    data: TensorLike, method: TensorLike = "farmhash64", name: str | None = None
) -> Tensor:
    """FarmHash's Fingerprint64 of each `data[i]`, as 8 bytes. It is the same on every machine."""
    is_known = convert(method, dtypes.string) == "farmhash64"
    check(is_known, lambda: InvalidArgumentError('The only `method` is "farmhash64".'))
    x = convert(data)
    if not shaping.rank_of(x):
        raise ShapeError("`fingerprint` needs a batch, and got a scalar.")
    rows, *rest = shaping.dims_of(x)
    width = shaping.product(rest)
    x = shaping.reshape(x, [rows, width])
    if x.dtype is not dtypes.string:
        return bitcast(_of_rows(x), dtypes.uint8)
    # Several strings are hashed by way of their own hashes.
    hashes = bind(HashFast, x)
    first = shaping.concat([hashes, shaping.zeros([rows, 1], dtypes.uint64)], 1)[:, 0]
    return bitcast(select(convert(width == 1), first, _of_rows(hashes)), dtypes.uint8)
