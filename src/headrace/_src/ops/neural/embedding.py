"""Looking up rows of an embedding table."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import maximum
from headrace._src.ops.indexing import gather, where
from headrace._src.ops.linear.norms import norm
from headrace._src.ops.scattering import tensor_scatter_nd_update
from headrace._src.ops.versions import ragged_ops
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import dims_of, rank_of


def _from_shards(shards: Sequence[Tensor], ids: Tensor) -> Tensor:
    """Each shard holds the rows that follow those of the one before."""
    flat = cast(shaping.flatten(ids), dtypes.int64)
    rows = shaping.zeros([*dims_of(flat), *dims_of(shards[0])[1:]], shards[0]._dtype)
    start = 0
    for shard in shards:
        end = start + dims_of(shard)[0]
        places = where((flat >= start) & (flat < end))
        found = gather(shard, gather(flat, places[:, 0]) - start)
        rows, start = tensor_scatter_nd_update(rows, places, found), end
    check((flat >= 0) & (flat < start), "An id is not in [0, {}).", start)
    return shaping.reshape(rows, [*dims_of(ids), *dims_of(rows)[1:]])


@public(ragged=ragged_ops.derived.embedding_lookup)
def embedding_lookup(
    params: TensorLike, ids: TensorLike, max_norm: TensorLike = None, name: str | None = None
) -> Tensor:
    """The rows `ids` of a table, or of a list of its shards, shortened to `max_norm` if longer."""
    ids = convert(ids)
    if not isinstance(params, list | tuple):
        rows = gather(params, ids)
    elif not params:
        raise ValueError("`params` must hold at least one table.")
    elif len(params) == 1:
        rows = gather(params[0], ids)
    else:
        rows = _from_shards(convert_alike(*params), ids)
    if max_norm is None:
        return rows
    limit = cast(convert(max_norm, hint=rows._dtype), rows._dtype)
    dims, rank = dims_of(rows), rank_of(ids)
    lengths = norm(shaping.reshape(rows, [*dims[:rank], shaping.product(dims[rank:])]), axis=-1)
    lengths = shaping.reshape(lengths, [*dims[:rank], *[1] * (len(dims) - rank)])
    return rows * limit / maximum(lengths, limit)
