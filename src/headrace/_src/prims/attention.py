"""Attention as one op, for a GPU's fused kernels. The CPU finds it among plain ops instead.

Queries, keys and values are `[batch, length, heads, depth]`. A mask is true where a query may see a
key, and broadcasts to `[batch, heads, queries, keys]`. Scores are float32 or wider.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.ir.primitive import primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.interfaces import Emitter, Step
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.transcendental import Exp

_HIDDEN = -1e38  # Finite, so that a query that may see nothing sees everything alike.


def _require_fit(query: TensorType, key: TensorType, value: TensorType) -> None:
    same_dtype("attention", query.require("f", "attention"), key, value)
    others = [(x.dims[0], *x.dims[2:]) for x in (query, key) if x.rank == 4]
    if len(others) < 2 or not (
        shapes.are_compatible(*others) and shapes.are_compatible(key.shape, value.shape)
    ):
        raise ShapeError(f"Queries, keys and values do not fit: {query}, {key} and {value}.")


def _by_head(emit: Emitter, x: Any) -> Any:
    return emit.transpose(emit.cast(x, dtypes.float32) if x.dtype.is_half else x, [0, 2, 1, 3])


def _by_place(emit: Emitter, x: Any, like: Any) -> Any:
    return emit.cast(emit.transpose(x, [0, 2, 1, 3]), like.dtype)


def _product(emit: Emitter, a: Any, b: Any, flip_a: bool = False, flip_b: bool = False) -> Any:
    return emit(Matmul, a, b, transpose_a=flip_a, transpose_b=flip_b)


def _along_keys(emit: Emitter, x: Any, kind: str) -> Any:
    return emit.reshape(emit(Reduce, x, axes=(3,), kind=kind), [*emit.dims(x)[:3], 1])


def _where_seen(emit: Emitter, x: Any, fill: float, masks: Any, is_causal: bool) -> Any:
    if is_causal:
        rows, columns = emit.dims(x)[2:]
        masks = [*masks, emit.reshape(emit.iota(rows), [rows, 1]) >= emit.iota(columns)]
    for mask in masks:
        x = emit(Select, mask, x, emit.constant(fill, x.dtype))
    return x


def _weights(emit: Emitter, query: Any, key: Any, masks: Any, scale: float, is_causal: bool) -> Any:
    scores = _product(emit, query, key, flip_b=True) * scale
    scores = _where_seen(emit, scores, _HIDDEN, masks, is_causal)
    powers = emit(Exp, scores - _along_keys(emit, scores, "max"))
    return powers / _along_keys(emit, powers, "sum")


@primitive
class Attention(Decomposable):
    def result_type(
        self, query: TensorType, key: TensorType, value: TensorType, *mask: TensorType, **how: Any
    ) -> TensorType:
        _require_fit(query, key, value)
        return query

    def decompose(self, emit: Emitter, *operands: Any, scale: float, is_causal: bool) -> Any:
        query, key, value = (_by_head(emit, x) for x in operands[:3])
        weights = _weights(emit, query, key, operands[3:], scale, is_causal)
        return _by_place(emit, _product(emit, weights, value), operands[0])

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return list(emit(AttentionGradient, upstream, *step.operands, **step.attrs))


@primitive
class AttentionGradient(Decomposable):
    """From the result's cotangent and the operands, those of the queries, keys and values."""

    multiple_results = True

    def result_type(self, upstream: TensorType, *operands: TensorType, **how: Any) -> Any:
        _require_fit(*operands[:3])
        return operands[:3]

    def decompose(self, emit: Emitter, *operands: Any, scale: float, is_causal: bool) -> Any:
        upstream, query, key, value = (_by_head(emit, x) for x in operands[:4])
        weights = _weights(emit, query, key, operands[4:], scale, is_causal)
        pulls = _product(emit, upstream, value, flip_b=True)
        of_scores = weights * (pulls - _along_keys(emit, weights * pulls, "sum")) * scale
        of_scores = _where_seen(emit, of_scores, 0, operands[4:], is_causal)
        found = (
            _product(emit, of_scores, key),
            _product(emit, of_scores, query, flip_a=True),
            _product(emit, weights, upstream, flip_a=True),
        )
        return [_by_place(emit, x, operands[0]) for x in found]
