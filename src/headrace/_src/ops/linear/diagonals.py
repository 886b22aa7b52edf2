"""The diagonals and bands of matrices."""

from __future__ import annotations

from typing import NamedTuple

from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.linear.products import require_matrices, require_same_dim
from headrace._src.prims.indexing import Gather
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.tensor.shaping import Dim, choose, dims_of, iota, rank_of, reshape, to_dim

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def _least(a: Dim, b: Dim) -> Dim:
    return a if shaping.same_dim(a, b) else choose(a < b, a, b)


def _most(a: Dim, b: Dim) -> Dim:
    return choose(a > b, a, b)


def _grid(rows: Dim, columns: Dim) -> tuple[Tensor, Tensor]:
    return reshape(iota(rows), [rows, 1]), reshape(iota(columns), [1, columns])


def _filler(padding_value: TensorLike, like: Tensor) -> Tensor:
    if isinstance(padding_value, int) and padding_value == 0:
        return shaping.zeros([], like.dtype)
    return convert(padding_value, like.dtype)


class _Band(NamedTuple):
    """The diagonals from `low` to `high`, packed highest first into rows of one length."""

    low: Dim
    high: Dim
    align: str

    @staticmethod
    def of(k: TensorLike, align: str) -> _Band:
        if align not in _ALIGNMENTS:
            raise InvalidArgumentError(f"`align` must be one of {_ALIGNMENTS}, not {align!r}.")
        ends = shaping.to_dims(k)
        if len(ends) not in (1, 2):
            raise ShapeError("`k` must be an integer or a pair of integers.")
        band = _Band(ends[0], ends[-1], align)
        check_shape(band.low <= band.high, "`k[0]` must not be above `k[1]`: {} vs. {}.", *band[:2])
        return band

    @property
    def is_single(self) -> bool:
        return shaping.same_dim(self.low, self.high)

    @property
    def is_main(self) -> bool:
        return self.is_single and shaping.same_dim(self.low, 0)

    @property
    def width(self) -> Dim:
        return self.high - self.low + 1

    def require_inside(self, rows: Dim, columns: Dim) -> None:
        for k in () if self.is_main else (self.low, self.high):
            fits = (k == 0) | ((k > -rows) & (k < columns))
            check_shape(fits, "Diagonal {} is outside a matrix of {} by {}.", k, rows, columns)

    def longest(self, rows: Dim, columns: Dim) -> Dim:
        if self.is_main:
            return _least(rows, columns)
        return _least(rows + _least(self.high, 0), columns - _most(self.low, 0))

    def span(self, k: Tensor, rows: Dim, columns: Dim, longest: Dim) -> tuple[Tensor, Tensor]:
        """Where each diagonal `k` starts in its packed row, and its length."""
        length = _least(rows + _least(k, 0), columns - _most(k, 0))
        above, below = (longest - length if s == "RIGHT" else 0 for s in self.align.split("_"))
        return choose(k >= 0, above, below), length


def _unpack(band: _Band, packed: Tensor, rows: Dim, columns: Dim, rest: Tensor) -> Tensor:
    """Matrices that have the packed diagonals in the band, and `rest` outside it."""
    longest = band.longest(rows, columns)
    require_same_dim(dims_of(packed)[-1], longest, "The diagonal does not fit the matrix")
    i, j = _grid(rows, columns)
    k = j - i
    inside = (k >= band.low) & (k <= band.high)
    if band.is_single:
        places = [_least(i, j)]
    else:
        require_same_dim(dims_of(packed)[-2], band.width, "The number of diagonals must fit `k`")
        places = [band.high - k, _least(i, j) + band.span(k, rows, columns, longest)[0]]
    if shaping.same_dim(longest, 0):
        return shaping.broadcast(rest, [*dims_of(packed)[: -len(places)], rows, columns])
    places = [choose(inside, place, 0) for place in places]
    return select(inside, bind(Gather, packed, *places, axis=rank_of(packed) - len(places)), rest)


@public
def diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: TensorLike = 0,
    num_rows: TensorLike = -1,
    num_cols: TensorLike = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with `diagonal` on diagonal `k`, or on those from `k[0]` to `k[1]`."""
    diagonal, band = convert(diagonal), _Band.of(k, align)
    if rank_of(diagonal) < (1 if band.is_single else 2):
        raise ShapeError(f"A tensor of shape {diagonal.shape} cannot hold these diagonals.")
    length, rest = dims_of(diagonal)[-1], _filler(padding_value, diagonal)
    rows, columns = to_dim(num_rows), to_dim(num_cols)
    is_square = (rows < 0) & (columns < 0)
    if band.is_main and is_square is True:
        i, j = _grid(length, length)
        return select(i == j, shaping.expand(diagonal, rank_of(diagonal) - 1), rest)
    fewest_rows, fewest_columns = length - _least(band.high, 0), length + _most(band.low, 0)
    side = _most(fewest_rows, fewest_columns)
    rows = choose(is_square, side, choose(rows < 0, fewest_rows, rows))
    columns = choose(is_square, side, choose(columns < 0, fewest_columns, columns))
    fits = (rows >= fewest_rows) & (columns >= fewest_columns)
    check_shape(fits, "The diagonals do not fit a matrix of {} by {}.", rows, columns)
    return _unpack(band, diagonal, rows, columns, rest)


@public
def set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: str | None = "set_diag",
    k: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """`input` with diagonal `k`, or those from `k[0]` to `k[1]`, replaced."""
    (x, diagonal), band = convert_alike(input, diagonal), _Band.of(k, align)
    *batch, rows, columns = dims_of(require_matrices(x, "set_diag"))
    if rank_of(diagonal) != len(batch) + (1 if band.is_single else 2):
        raise ShapeError(f"Diagonals of shape {diagonal.shape} do not fit shape {x.shape}.")
    for dim, other in zip(batch, dims_of(diagonal), strict=False):
        require_same_dim(dim, other, "The batch dimensions of the diagonals differ")
    band.require_inside(rows, columns)
    return shaping.as_shape(_unpack(band, diagonal, rows, columns, x), x._type.dims)


@public
def diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: TensorLike = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or those from `k[0]` to `k[1]`, padded to one length."""
    x, band = require_matrices(convert(input), "diag_part"), _Band.of(k, align)
    *batch, rows, columns = dims_of(x)
    band.require_inside(rows, columns)
    longest = band.longest(rows, columns)
    if band.is_single:
        step = iota(longest)
        i, j = (step, step) if band.is_main else (step + _most(s * band.low, 0) for s in (-1, 1))
        return bind(Gather, x, i, j, axis=len(batch))
    row, place = _grid(band.width, longest)
    k = band.high - row
    start, length = band.span(k, rows, columns, longest)
    step = place - start
    inside = (step >= 0) & (step < length)
    i, j = (choose(inside, step + _most(offset, 0), 0) for offset in (-k, k))
    return select(inside, bind(Gather, x, i, j, axis=len(batch)), _filler(padding_value, x))


@public
def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    diagonal = diag_part(x)
    return bind(Reduce, diagonal, axes=(rank_of(diagonal) - 1,), kind="sum")


@public
def band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: str | None = None
) -> Tensor:
    """Zeroes all but so many diagonals below and above the main one. -1 keeps them all."""
    x = require_matrices(convert(input), "band_part")
    rows, columns = dims_of(x)[-2:]
    below, above = to_dim(num_lower), to_dim(num_upper)
    check_shape(below <= rows, "`num_lower` is {}, and there are only {} rows.", below, rows)
    check_shape(
        above <= columns, "`num_upper` is {}, and there are only {} columns.", above, columns
    )
    i, j = _grid(rows, columns)
    inside = (i - j <= choose(below < 0, rows, below)) & (
        j - i <= choose(above < 0, columns, above)
    )
    return shaping.as_shape(select(inside, x, _filler(0, x)), x._type.dims)


@public
def tensor_diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal[i]` at `[*i, *i]`."""
    dims = dims_of(diagonal := convert(diagonal))
    if not dims:
        raise ShapeError("`tensor_diag` needs a tensor of rank 1 or more.")
    return reshape(diag(reshape(diagonal, [shaping.product(dims)])), [*dims, *dims])


@public
def tensor_diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The elements `input[*i, *i]`."""
    dims = dims_of(x := convert(input))
    if not dims or len(dims) % 2:
        raise ShapeError(f"`tensor_diag_part` needs an even rank, and got shape {x.shape}.")
    halves = zip(dims[: len(dims) // 2], dims[len(dims) // 2 :], strict=True)
    half = [require_same_dim(a, b, "The two halves of the shape differ") for a, b in halves]
    return reshape(diag_part(reshape(x, [shaping.product(half)] * 2)), half)
