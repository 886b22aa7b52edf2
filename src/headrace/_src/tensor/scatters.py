"""A Variable's `scatter_*` methods."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from headrace._src.core import dtypes, floats, shapes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ir.nodes import Function
from headrace._src.ir.primitive import AnyPrimitive, Primitive, type_of
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.indexing import Gather, Scatter, checked_key
from headrace._src.prims.reductions import COMBINERS
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert

_WORTH_COMPILING = 100_000  # A smaller Variable is cheap enough to copy.


def _method(apply: Callable[..., Any], summary: str) -> Any:
    def scatter(
        self: Scatters, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        if not (hasattr(sparse_delta, "indices") and hasattr(sparse_delta, "values")):
            raise TypeError(f"`sparse_delta` must be a `tf.IndexedSlices`, not {sparse_delta!r}.")
        values = sparse_delta.values
        if not getattr(sparse_delta, "_has_own_dtype", True) and not values.dtype.is_handle:
            values = cast(values, self.dtype)
        indices, updates = convert(sparse_delta.indices), convert(values, self.dtype)
        if updates._type.shape == ():
            updates = shaping.broadcast(updates, [*shaping.dims_of(indices), *self._row_dims()])
        return apply(self, [indices], updates)

    scatter.__doc__ = f"{summary} the rows that a `tf.IndexedSlices` names. Returns the Variable."
    return public(scatter)


def _nd_method(apply: Callable[..., Any], summary: str) -> Any:
    def scatter_nd(
        self: Scatters, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Any:
        values = convert(updates, self.dtype)
        return apply(self, _columns(with_known_depth(indices, self, values)), values)

    scatter_nd.__doc__ = f"{summary} the places that the last axis of `indices` spells out."
    return public(scatter_nd)


def _columns(indices: TensorLike) -> list[Tensor]:
    table = convert(indices, hint=None if hasattr(indices, "dtype") else dtypes.int32)
    depth = table._type.dims[-1] if table._type.dims else None
    if not depth:
        raise ShapeError(f"Indices need a last axis of known, positive size, not {table.shape}.")
    array = plain_array(table)
    if array is not None:
        return [Tensor(array[..., column], table._dtype) for column in range(depth)]
    return [table[..., column] for column in range(depth)]


def _combining(combine: str) -> Callable[..., Any]:
    return lambda variable, indices, updates: variable._scatter(indices, updates, combine)


def _subtract(variable: Scatters, indices: Sequence[Tensor], updates: Tensor) -> Any:
    return variable._scatter(indices, 0 - updates, "sum")


def _divide(variable: Scatters, indices: Sequence[Tensor], updates: Tensor) -> Any:
    def divided(whole: Tensor) -> Tensor:
        ones = shaping.broadcast(convert(1, whole.dtype), shaping.dims_of(whole))
        divisors = bind(Scatter, ones, updates, *indices, axis=0, combine="prod")
        if not whole.dtype.is_integer:
            return whole / divisors
        rounded_down = (whole % divisors != 0) & ((whole < 0) != (divisors < 0))
        return whole // divisors + cast(rounded_down, whole.dtype)  # Towards zero.

    return variable._update(divided)


@functools.lru_cache(maxsize=64)
def _compiled_update(primitive: AnyPrimitive, types: tuple[TensorType, ...], **attrs: Any) -> Any:
    from headrace._src.backends.cpu.program import Program

    function = Function(primitive.name, types)
    handle, *rest = function.parameters
    before = function.add(Read, [handle], {"field": 0})
    after = function.add(primitive, [*before, *rest], attrs)
    function.add(Write, [handle, *after], {"field": 0})
    return Program(function)


class Scatters(Operand):
    """Updates some rows of a Variable. Repeated indices all count, in order."""

    _handle: Tensor

    @property
    def _cell(self) -> Any:
        raise NotImplementedError

    def _update(self, change: Callable[[Tensor], Tensor]) -> Self:
        raise NotImplementedError

    def _update_in_place(self, change: Callable[[np.ndarray], bool]) -> bool:
        raise NotImplementedError

    def _is_costly_to_copy(self) -> bool:
        size = shapes.static_size(self._type.shape) or 0
        cell = self._cell
        is_away = cell and cell.resident and cell.resident.is_current(cell)
        return cell is not None and size > _WORTH_COMPILING and not is_away

    def _update_natively(self, primitive: AnyPrimitive, *operands: Tensor, **attrs: Any) -> Self:
        """Applies a primitive to a value in native memory, which only machine code may change."""
        type_of(primitive, self._type, *(x._type for x in operands), **attrs)
        given = [self._handle, *operands]
        types = tuple(x._type.with_shape([None] * x._type.rank) for x in given)
        program = _compiled_update(typing.cast(Primitive, primitive), types, **attrs)
        program.run([x._concrete("an eager value") for x in given])
        return self

    def _row_dims(self) -> list[Any]:
        shape = self._type.shape
        if shape is None or None in shape[1:]:
            return shaping.dims_of(self._as_tensor())[1:]
        return list(shape[1:])

    def _scatter(self, indices: Sequence[Tensor], updates: Tensor, combine: str) -> Self:
        def in_place(array: np.ndarray) -> bool:
            types = [self._type.with_shape(array.shape), updates._type, *(x._type for x in indices)]
            type_of(Scatter, *types, axis=0, combine=combine)
            key = checked_key(array, [x._concrete("an index") for x in indices], 0)
            values = updates._concrete("an eager value")
            if combine == "set":
                array[key] = values
            else:
                floats.run(getattr(np, COMBINERS[combine].ufunc).at, array, key, values)
            return True

        if self._update_in_place(in_place):
            return self
        if self._is_costly_to_copy():
            return self._update_natively(Scatter, updates, *indices, axis=0, combine=combine)
        return self._update(lambda x: bind(Scatter, x, updates, *indices, axis=0, combine=combine))

    scatter_update = _method(_combining("set"), "Replaces")
    scatter_add = _method(_combining("sum"), "Adds to")
    scatter_sub = _method(_subtract, "Subtracts from")
    scatter_mul = _method(_combining("prod"), "Multiplies")
    scatter_div = _method(_divide, "Divides")
    scatter_max = _method(_combining("max"), "Raises to a floor")
    scatter_min = _method(_combining("min"), "Lowers to a ceiling")
    scatter_nd_update = _nd_method(_combining("set"), "Replaces")
    scatter_nd_add = _nd_method(_combining("sum"), "Adds to")
    scatter_nd_sub = _nd_method(_subtract, "Subtracts from")
    scatter_nd_max = _nd_method(_combining("max"), "Raises to a floor")
    scatter_nd_min = _nd_method(_combining("min"), "Lowers to a ceiling")

    @public
    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Self:
        """Like `scatter_update`, along the last axis of the indices, whose others are batches."""
        indices = convert(sparse_delta.indices)
        if not indices.dtype.is_integer:
            raise DTypeError(f"Indices must be integers, not {indices.dtype.name}.")
        *batch, _ = shaping.dims_of(indices)
        places = [
            shaping.reshape(shaping.iota(dim), [dim, *[1] * (len(batch) - axis)])
            for axis, dim in enumerate(batch)
        ]
        return self._scatter([*places, indices], convert(sparse_delta.values, self.dtype), "set")

    @public
    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """The rows at `indices`."""
        return bind(Gather, self._as_tensor(), convert(indices), axis=0)

    @public
    def gather_nd(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """The places that the last axis of `indices` spells out."""
        return bind(Gather, self._as_tensor(), *_columns(indices), axis=0)


def with_known_depth(indices: TensorLike, target: Operand, updates: Tensor) -> TensorLike:
    """Index tuples whose length is open in their shape, with the one that the ranks imply."""
    if not isinstance(indices, Operand) or indices._type.dims[-1:] != (None,):
        return indices
    outer = indices._type.dims[:-1]
    depth = target._type.rank - (updates._type.rank - len(outer))
    if not 0 <= depth <= target._type.rank:
        raise ShapeError(f"Updates of shape {updates.shape} fit no indices of {indices.shape}.")
    return shaping.as_shape(convert(indices), (*outer, depth))
