"""Windows of one size, from a different place in each image."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import clip_by_value, select
from headrace._src.ops.images.quality import to_batch
from headrace._src.ops.randomness.stateful import normal, uniform
from headrace._src.ops.reductions import reduce_max, reduce_mean, reduce_min, reduce_std
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, along, dims_of, iota


def _noise(kind: str, x: Tensor, dims: list[Dim]) -> TensorLike:
    if kind == "zero":
        return 0
    if kind not in ("uniform", "gaussian"):
        raise InvalidArgumentError(f'`noise` is "uniform", "gaussian" or "zero", not {kind!r}.')
    axes = (1, 2, 3) if kind == "uniform" else (1, 2)
    low, high = reduce_min(x, axes, True), reduce_max(x, axes, True)
    if kind == "uniform":
        return low + uniform(dims) * (high - low)
    drawn = reduce_mean(x, axes, True) + normal(dims) * reduce_std(x, axes, True)
    return clip_by_value(drawn, low, high)


@public
def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window of `size` from each image at `offsets[batch, 2]`, with `noise` beyond its edges.

    Offsets count from the middle if `centered`, and are shares of a side if `normalized`. They
    place the window's first corner, but with both its centre, and then run from -1 to 1.
    """
    x, places = to_batch(convert(input, dtypes.float32)), convert(offsets, dtypes.float32)
    places = shaping.fit(places, places._type.with_shape([None, 2]))
    (batch, height, width, channels), count = dims_of(x), dims_of(places)[0]
    check_shape(batch == count, "There are {} images, and {} offsets.", batch, count)
    rows, columns = shaping.to_dims(shaping.as_shape(convert(size), (2,)))
    sides, window = (
        cast(shaping.dims_tensor(pair, dtypes.int64), dtypes.float32)
        for pair in ([height, width], [rows, columns])
    )
    if normalized:
        places = (places * sides + sides - window) / 2 if centered else places * sides
    elif centered:
        places = places + sides / 2
    corner = cast(places, dtypes.int64)
    ys = corner[:, :1, None] + along(iota(rows), 1, 3)
    xs = corner[:, 1:, None] + iota(columns)
    is_inside = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width)
    pixels = along(iota(batch), 0, 3), select(is_inside, ys, 0), select(is_inside, xs, 0)
    filler = _noise(noise, x, [batch, rows, columns, channels])
    return select(is_inside[..., None], bind(Gather, x, *pixels, axis=0), filler)
