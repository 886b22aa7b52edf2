"""Applies dense elementwise ops to ragged tensors, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes, trees
from headrace._src.core.sites import public
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.rows import expand_dims, require_same_rows, take_rows
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows, as_ragged, rank_of, row_count
from headrace._src.tensor import shaping
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert, is_typed
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import choose


def map_flat(function: Callable[[Any], Rows], x: Any) -> Rows:
    """`function` of a ragged tensor's flat values, or of anything else as it is."""
    return x._over_flat(function(x.flat_values)) if isinstance(x, RaggedTensor) else function(x)


@public
def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Rows:
    """Calls `op` with flat values in place of ragged arguments, whose rows must be the same."""
    leaves, tree = trees.flatten((args, kwargs), composites=False)
    ragged = [leaf for leaf in leaves if isinstance(leaf, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    for other in ragged[1:]:
        if other.ragged_rank != ragged[0].ragged_rank:
            raise ValueError("All ragged arguments must have the same `ragged_rank`.")
        for levels in zip(ragged[0]._levels(), other._levels(), strict=True):
            require_same_rows(*levels)
    args, kwargs = tree.build(x.flat_values if isinstance(x, RaggedTensor) else x for x in leaves)
    return ragged[0].with_flat_values(op(*args, **kwargs))


def elementwise(function: Callable[..., Any], operands: Sequence[TensorLike]) -> Rows:
    """`function` of the operands' elements, after they are broadcast together."""
    if not any(isinstance(x, RaggedTensor) for x in operands):
        return function(*operands)
    dtype = next(x.dtype for x in reversed(operands) if is_typed(x))
    shaped = {}
    for place, x in enumerate(operands):
        if not isinstance(x, RaggedTensor | int | float | complex | str | bytes):
            x = convert(x, hint=dtype)
        if is_typed(x) and rank_of(x):
            shaped[place] = x

    def apply(flat: Sequence[Rows]) -> Any:
        found = dict(zip(shaped, flat, strict=True))
        return function(*(found.get(place, x) for place, x in enumerate(operands)))

    return _by_level(apply, _same_row_count(list(shaped.values())))


def _is_one(dim: Dim | None) -> bool:
    return isinstance(dim, int) and dim == 1


def _common(dims: Sequence[Dim]) -> Dim:
    """The dimension that others broadcast to."""
    result = dims[0]
    for dim in dims[1:]:
        check((dim == result) | (dim == 1) | (result == 1), _MISMATCH, result, dim)
        result = choose(result == 1, dim, result)
    return result


_MISMATCH = "Cannot broadcast a dimension of {} with one of {}."


def _same_row_count(operands: list[Rows]) -> list[Rows]:
    rank = max(map(rank_of, operands))
    for place in range(len(operands)):
        while rank_of(operands[place]) < rank:
            operands[place] = expand_dims(operands[place], 0)
    counts = [row_count(x) for x in operands]
    wanted = _common(counts)
    return [
        x if (count == wanted) is True or count is wanted else _stretched(x, count, wanted)
        for x, count in zip(operands, counts, strict=True)
    ]


def _stretched(x: Rows, count: Dim, wanted: Dim) -> Rows:
    return take_rows(x, shaping.iota(wanted) * choose(count == 1, 0, 1))


def _by_level(apply: Callable[[Sequence[Rows]], Any], operands: list[Rows]) -> Rows:
    """The operands have one rank, and as many rows."""
    if not any(isinstance(x, RaggedTensor) for x in operands):
        return apply(operands)
    levels = [as_ragged(x) for x in operands]
    leader = next((level for level in levels if level._uniform is None), None)
    if leader is None:
        width = _common([level._uniform for level in levels])
        leader = RaggedTensor(None, splits.evenly(row_count(levels[0]), width), width)
    return leader._over(_by_level(apply, [_values_in(leader, level) for level in levels]))


def _values_in(leader: RaggedTensor, x: RaggedTensor) -> Rows:
    """The values of `x`, with rows that hold a single one by design stretched to the leader's."""
    if x is leader or x._uniform is None:
        require_same_rows(leader, x)
        return x._values
    if _is_one(x._uniform):
        return take_rows(x._values, splits.row_ids(leader._splits))
    is_single = convert(x._uniform == 1, dtypes.bool_)
    fits = is_single | (splits.lengths(leader._splits) == x._uniform)
    check(fits, "Cannot broadcast a dimension of {} with rows of other lengths.", x._uniform)
    if isinstance(x._uniform, int):
        return x._values
    rows = splits.row_ids(leader._splits)
    return take_rows(x._values, splits.select(is_single, rows, shaping.iota(splits.length(rows))))
