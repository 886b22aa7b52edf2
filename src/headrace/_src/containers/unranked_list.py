"""The elements of a list whose rank is unknown, such as a callback's results.

They lie end to end in a vector. A row of the table holds an element's end, its rank and its
dimensions, and is all zeros if the element was never written. Python gives them their shapes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from headrace._src.core import services, shapes
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert

WIDTH = 2 + shapes.MAX_RANK


def _in_python(
    function: Callable[..., list[Tensor]], operands: Sequence[Tensor], *types: TensorType
) -> list[Tensor]:
    return list(services.call_python()(function, operands, types))


def taken_apart(value: Tensor) -> list[Tensor]:
    """A tensor's elements as a vector, and its entry in the table, without the end."""

    def list_element(x: Tensor) -> list[Tensor]:
        entry = [len(x.shape), *x.shape, *[0] * (shapes.MAX_RANK - len(x.shape))]
        return [shaping.flatten(x), convert(entry, INDEX.dtype)]

    types = value._type.with_shape([None]), INDEX.with_shape([WIDTH - 1])
    return _in_python(list_element, [value], *types)


def widened(table: Tensor) -> Tensor:
    """The table of a list whose elements have one known rank, in this form."""
    rows, width = shaping.dims_of(table)
    assert isinstance(width, int)
    ranks = shaping.broadcast(shaping.dim_tensor(width - 1), [rows, 1])
    spare = shaping.zeros([rows, WIDTH - width - 1], INDEX.dtype)
    return shaping.concat([table[:, :1], ranks, table[:, 1:], spare], 1)


def _element(flat: Tensor, entry: np.ndarray, blank: Sequence[int] = ()) -> Tensor:
    end, rank, *dims = entry.tolist()
    count = math.prod(dims[:rank])
    if not entry.any() or end < count:
        return shaping.zeros(blank, flat.dtype)
    return shaping.reshape(flat[end - count : end], dims[:rank])


def read(flat: Tensor, entry: Tensor) -> Tensor:
    def list_element(flat: Tensor, entry: Tensor) -> list[Tensor]:
        return [_element(flat, entry.numpy())]

    return _in_python(list_element, [flat, entry], flat._type.with_shape(None))[0]


def joined(flat: Tensor, table: Tensor, axis: int | None) -> Tensor:
    """The elements concatenated along `axis`, or stacked if that is None."""

    def list_elements(flat: Tensor, table: Tensor) -> list[Tensor]:
        entries = table.numpy()
        if not len(entries):
            return [flat[:0]]
        blank = _element(flat, entries[entries[:, 0].argmax()]).shape.as_list()
        parts = [_element(flat, entry, blank) for entry in entries]
        if axis is not None:
            return [shaping.concat(parts, shapes.normalize_axis(axis, len(blank)))]
        fit = all(part.shape == blank for part in parts)
        check_shape(fit, "Shapes of all elements must match to be stacked.")
        return [shaping.stack(parts)]

    return _in_python(list_elements, [flat, table], flat._type.with_shape(None))[0]
