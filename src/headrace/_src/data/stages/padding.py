"""What `padded_shapes` and `padding_values` say of each tensor of an element."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._src.control import regions
from headrace._src.core import shapes, trees
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.columns import Column
from headrace._src.data.engine.computed import Computed, Tensors
from headrace._src.data.engine.packing import Pack, Packing
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure, parts_like
from headrace._src.data.stages.stacking import Collect
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim


def open_dims(shape: Any) -> list[Dim | None]:
    """A shape in which None or -1 leaves a dimension open."""
    if isinstance(shape, TensorShape) and shape.rank is None:
        raise ValueError("A padded shape must have a known rank.")
    is_listed = isinstance(shape, list | tuple | TensorShape)
    given = shape if is_listed else shaping.to_dims(shape)
    dims = [None if dim is None else shaping.to_dim(dim) for dim in given]
    if any(isinstance(dim, int) and dim < -1 for dim in dims):
        raise ValueError(f"A dimension must be None, -1 or at least 0, and the shape is {dims}.")
    return [None if isinstance(dim, int) and dim == -1 else dim for dim in dims]


def _dims_for(type_: TensorType, shape: Any) -> list[Dim | None]:
    if shape is None and type_.shape is None:
        raise ValueError("A tensor of unknown rank needs `padded_shapes`, or `tf.ensure_shape`.")
    dims = list(type_.dims) if shape is None else open_dims(shape)
    if type_.shape is not None and len(dims) != type_.rank:
        raise ValueError(
            f"The padded shape {dims} is not compatible with the element's shape "
            f"{shapes.describe(type_.shape)}."
        )
    for dim, own in zip(dims, type_.shape or (), strict=False):
        if isinstance(dim, int) and own is not None and dim < own:
            raise ValueError(f"The padded shape {dims} is not compatible with a size of {own}.")
    return dims


def _fill_for(type_: TensorType, value: Any) -> Tensor:
    if value is None:
        return shaping.zeros([], type_.dtype)
    fill = convert(value, type_.dtype).__copy__()
    if not shapes.are_compatible(fill._type.shape, ()):
        raise ValueError(f"`padding_values` must be scalars, and one has shape {fill.shape}.")
    return shaping.as_shape(fill, ())


class Padding:
    """`source` is the given stage, with the ranks that `padded_shapes` tells."""

    def __init__(self, source: Stage, padded_shapes: Any, padding_values: Any) -> None:
        spec, types = source.structure.spec, source.structure.types
        for part in source.structure.parts:
            if not isinstance(part.spec, TensorSpec):
                raise TypeError(f"Only dense tensors can be padded, not a {part.spec}.")
        wanted = [None] * len(types)
        if padded_shapes is not None:
            wanted = parts_like(spec, padded_shapes, "`padded_shapes`", spreads_none=True)
        values = [padding_values] * len(types)
        if isinstance(padding_values, Mapping) or trees.split(padding_values, composites=False):
            values = parts_like(spec, padding_values, "`padding_values`", spreads_none=True)
        self._dims = list(map(_dims_for, types, wanted))
        self._fills = list(map(_fill_for, types, values))
        self._values = values
        self.source = source
        if any(type_.shape is None for type_ in types):
            pairs = zip(types, self._dims, strict=True)
            ranked = [type_.shape or [None] * len(dims) for type_, dims in pairs]
            self.source = Computed(self._structure_with(ranked), source)

    def _structure_with(self, new_shapes: Any) -> Structure:
        structure = self.source.structure
        return structure.with_parts(map(TensorSpec, new_shapes, [t.dtype for t in structure.types]))

    def structure(self, rows: int | None) -> Structure:
        """That of a padded batch."""
        return self._structure_with(_static(rows, dims) for dims in self._dims)

    def padded(self, rows: Tensors, open_size: Dim | None = None) -> list[Tensor]:
        """A batch from columns. Open dimensions get `open_size`, or else the largest found."""

        def size(dim: Dim | None) -> Dim | None:
            if dim is None or open_size is None:
                return open_size if dim is None else dim
            return shaping.choose(dim < 0, open_size, dim)

        columns = map(Column, rows, self.source.structure.types)
        triples = zip(columns, self._dims, self._fills, strict=True)
        return [column.padded([*map(size, dims)], fill) for column, dims, fill in triples]

    def batches(self, size: Dim, drop_remainder: bool, rows: int | None) -> Stage:
        """Many columns that are padded alike are collected as one, and padded in a loop."""
        types, alike = self.source.structure.types, dict[Any, list[int]]()
        for place, value in enumerate(self._values):
            parts = [value, *self._dims[place]]
            key = [repr(x) if isinstance(x, int | float | str | bytes) else id(x) for x in parts]
            alike.setdefault((types[place], *key), []).append(place)
        packing, structure = Packing([*alike.values()]), self.structure(rows)
        if not packing.is_wide:
            return Computed(structure, Collect(self.source, size, drop_remainder), self.padded)
        narrow = Pack(self.source, packing)

        def padded(tensors: Tensors) -> list[Tensor]:
            columns, by_place = map(Column, tensors, narrow.structure.types), dict[int, Tensor]()
            for group, column in zip(packing.groups, columns, strict=True):
                by_place.update(zip(group, self._padded_group(group, column), strict=True))
            return [by_place[place] for place in range(len(types))]

        return Computed(structure, Collect(narrow, size, drop_remainder), padded)

    def _padded_group(self, group: list[int], packed: Column) -> list[Tensor]:
        dims, fill, count = self._dims[group[0]], self._fills[group[0]], len(group)
        if count == 1:
            return [packed.padded(dims, fill)]
        type_, table = self.source.structure.types[group[0]], packed.stacked()
        result = type_.with_shape(_static(None, dims))

        def pad(place: Tensor, boxes: Tensor) -> list[Tensor]:
            rows = shaping.row(shaping.move_axis(table, 1, 0), place)
            batch = shaping.as_shape(Column(rows, type_).padded(dims, fill), result.shape)
            return [place + 1, shaping.with_row(boxes, place, element_buffer.stored(batch, result))]

        empty = shaping.zeros([count], element_buffer.stored_type(result).dtype)
        start, kinds = [shaping.dim_tensor(0), empty], [INDEX, empty._type]
        boxes = regions.repeat(lambda place, _: place < count, pad, start, kinds)[1]
        return [element_buffer.restored(box, result) for box in shaping.rows_of(boxes)]


def _static(rows: int | None, dims: list[Dim | None]) -> tuple[int | None, ...]:
    return (rows, *(dim if isinstance(dim, int) else None for dim in dims))
