"""Gather and scatter.

Both take one integer tensor for each of the consecutive axes from `axis` on. Those tensors
broadcast together, and their shape takes the place of these axes. Every index is checked first.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.shapes import Shape, describe
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching, dims
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.batching import Batcher
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.reductions import COMBINERS

_FEW = 16  # Python checks so few indices sooner than NumPy does.
_OUT_OF_RANGE = "Index {} is not in [0, {})."


def _selected_shape(x: TensorType, indices: Sequence[TensorType], axis: int) -> Shape:
    if axis + len(indices) > x.rank:
        raise ShapeError(f"Too many indices for a tensor of shape {describe(x.shape)}.")
    middle = shapes.broadcast(*(index.require("iu", "an index").dims for index in indices))
    return (*x.dims[:axis], *middle, *x.dims[axis + len(indices) :])


def checked_key(x: Any, indices: Sequence[Any], axis: int) -> tuple[Any, ...]:
    """The NumPy index of the selected elements."""
    for index, dim in zip(indices, x.shape[axis:], strict=False):
        if isinstance(index, np.ndarray) and index.size:
            if index.size <= _FEW and 0 <= min(few := index.ravel().tolist()) <= max(few) < dim:
                continue
            outside = index.astype(np.uint64) >= dim
            if np.count_nonzero(outside):
                raise InvalidArgumentError(_OUT_OF_RANGE.format(index[outside].flat[0], dim))
    return (*[slice(None)] * axis, *indices, ...)


class _Selection:
    """Maps a place in the selected shape to a place in the tensor."""

    def __init__(self, k: Lowering, x: Array, indices: Sequence[Array], axis: int) -> None:
        middle = dims.broadcast(k, *(index.dims for index in indices))
        for index, dim in zip(indices, x.dims[axis:], strict=False):
            k.check_indices(index, dim, _OUT_OF_RANGE)
        self.indices = [k.broadcast(index, middle) for index in indices]
        self.dims = [*x.dims[:axis], *middle, *x.dims[axis + len(indices) :]]
        self._middle = slice(axis, axis + len(middle))

    def locate(self, place: Any) -> Any:
        inner = place.at(place[self._middle])
        found = [index.at(inner).to_index() for index in self.indices]
        return place.at([*place[: self._middle.start], *found, *place[self._middle.stop :]])


def _for_all_rows(emit: Batcher, indices: Sequence[Any]) -> list[Any]:
    """An index for the axis of rows, and then `indices`, all of which broadcast together."""
    rank = max(map(emit.row_rank, indices))
    return [batching.row_numbers(emit, rank), *(emit.aligned(index, rank) for index in indices)]


@primitive
class Gather(Primitive):
    effects = Effect.RAISES
    cost = 1
    reads_lazily = True

    def result_type(self, x: TensorType, *indices: TensorType, axis: int) -> TensorType:
        return x.with_shape(_selected_shape(x, indices, axis))

    def evaluate(self, xp: Any, x: Any, *indices: Any, axis: int) -> Any:
        return x[checked_key(x, indices, axis)]

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        return True

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit.only_rows(upstream, step.operands[1:], step.attrs["axis"])]

    def batch(self, emit: Batcher, x: Any, *indices: Any, axis: int) -> Any:
        if not emit.varies(*indices):
            return emit(self, x, *indices, axis=axis + 1)
        numbers, *places = _for_all_rows(emit, indices)
        if emit.varies(x):
            x, places = emit.move_axis(x, 0, axis), [numbers, *places]
        return emit.move_axis(emit(self, x, *places, axis=axis), axis, 0)

    def lower(self, k: Lowering, x: Array, *indices: Array, axis: int) -> Array:
        selection = _Selection(k, x, indices, axis)
        return k.lazy(selection.dims, lambda place: x.at(selection.locate(place)), [x, *indices])


@primitive
class Scatter(Primitive):
    """`x` with `updates` combined into it in order: `combine` is "set" or a kind of reduction."""

    effects = Effect.RAISES
    reads_lazily = True
    updates_in_place = True

    def result_type(
        self, x: TensorType, updates: TensorType, *indices: TensorType, axis: int, combine: str
    ) -> TensorType:
        same_dtype("scatter", x, updates)
        if combine != "set":
            x.require(COMBINERS[combine].kinds, f"scatter {combine}")
        wanted = _selected_shape(x, indices, axis)
        if not shapes.are_compatible(wanted, updates.dims):
            raise ShapeError(
                f"These indices into shape {describe(x.shape)} need updates of shape "
                f"{describe(wanted)}, not {describe(updates.shape)}."
            )
        return x

    def evaluate(
        self, xp: Any, x: Any, updates: Any, *indices: Any, axis: int, combine: str
    ) -> Any:
        key = checked_key(x, indices, axis)
        if xp is not np:
            method = {"sum": "add", "prod": "multiply"}.get(combine, combine)
            return getattr(x.at[key], method)(updates)
        result = x.copy()
        if combine == "set":
            result[key] = updates
        else:
            getattr(np, COMBINERS[combine].ufunc).at(result, key, updates)
        return result

    def gradient_needs_only_shapes(self, attrs: dict[str, Any]) -> bool:
        return attrs["combine"] in ("set", "sum")

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        (x, updates, *indices), combine = step.operands, step.attrs["combine"]
        zero, one = emit.constant(0, x.dtype), emit.constant(1, x.dtype)

        def gather(whole: Any) -> Any:
            return emit(Gather, whole, *indices, axis=step.attrs["axis"])

        def scatter(whole: Any, parts: Any, combine: str) -> Any:
            return emit(Scatter, whole, parts, *indices, axis=step.attrs["axis"], combine=combine)

        if combine == "sum":
            return [upstream, lambda: gather(upstream)]
        if combine == "set":
            taken = gather(upstream) if step.wanted[1] else None
            return [lambda: scatter(upstream, emit.zeros_like(updates), "set"), taken]
        if combine == "prod":
            # A factor's slope is the product of the others, which a zero must not be divided from.
            is_zero = emit.cast(updates == 0, x.dtype)
            factors = emit(Select, updates == 0, one, updates)
            zeros = gather(scatter(emit.zeros_like(x), is_zero, "sum"))
            others = gather(scatter(x, factors, "prod")) / factors
            others = emit(Select, zeros == is_zero, others, zero)
            by_x = scatter(emit.broadcast(one, emit.dims(x)), updates, "prod")
            return [upstream * conjugated(emit, by_x), gather(upstream) * conjugated(emit, others)]
        # The values that tie for the extreme share its cotangent.
        x_wins, updates_win = x == step.results[0], updates == gather(step.results[0])
        ties = scatter(emit.cast(x_wins, x.dtype), emit.cast(updates_win, x.dtype), "sum")
        share = upstream / ties
        return [emit(Select, x_wins, share, zero), emit(Select, updates_win, gather(share), zero)]

    def batch(
        self, emit: Batcher, x: Any, updates: Any, *indices: Any, axis: int, combine: str
    ) -> Any:
        x, updates = emit.stacked(x), emit.stacked(updates)
        if not emit.varies(*indices):
            return emit(self, x, updates, *indices, axis=axis + 1, combine=combine)
        x, updates = emit.move_axis(x, 0, axis), emit.move_axis(updates, 0, axis)
        found = emit(self, x, updates, *_for_all_rows(emit, indices), axis=axis, combine=combine)
        return emit.move_axis(found, axis, 0)

    def lower(
        self, k: Lowering, x: Array, updates: Array, *indices: Array, axis: int, combine: str
    ) -> Array:
        selection = _Selection(k, x, indices, axis)
        what = "The updates do not fit the indices"
        extent = [
            dims.require_equal(k, a, b, what)
            for a, b in zip(selection.dims, updates.dims, strict=True)
        ]
        target, (updates, *selection.indices) = k.writable(x, [updates, *selection.indices])

        def write(place: Any) -> None:
            where, value = selection.locate(place), updates.at(place)
            if combine != "set":
                value = k.rounded(COMBINERS[combine].lanes(target.at(where), value), x.dtype)
            k.store(target, where, value)

        # Lanes along an indexed axis could name one cell twice.
        k.each(extent, write, [target, updates], vectors=axis + len(indices) < len(x.dims))
        return target
