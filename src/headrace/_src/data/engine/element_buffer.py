"""Elements that a stage keeps for later: the buffer of a shuffle or a window."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.control.branches import branch
from headrace._src.core import shapes
from headrace._src.data.engine.stage import Cell, State
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import NewCells, Read
from headrace._src.pylang.mutation_log import Scope
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim

# Larger rows are kept by reference, so moving an element never copies it.
_LARGEST_ROW_BYTES = 128


def stored_type(type_: TensorType) -> TensorType:
    """The type of static shape in which a tensor is kept: its own, or a box around it."""
    size = shapes.static_size(type_.shape)
    if size is not None and size * type_.dtype.size <= _LARGEST_ROW_BYTES:
        return type_
    return TensorType(types.handle(types.BOX, [type_]))


def stored(tensor: Tensor, type_: TensorType) -> Tensor:
    kept = stored_type(type_)
    return tensor if kept is type_ else bind(NewCells, tensor, dtype=kept.dtype)


def restored(kept: Tensor, type_: TensorType) -> Tensor:
    return kept if stored_type(type_) is type_ else bind(Read, kept, field=0)


def grown(rows: Tensor, length: Dim) -> Tensor:
    """`rows` followed by blank ones."""
    return shaping.with_block(
        shaping.zeros([length, *shaping.dims_of(rows)[1:]], rows.dtype), rows, []
    )


class ElementBuffer(State):
    """A growing array of elements, with a column for each of their tensors."""

    def __init__(self, element_types: Sequence[TensorType]) -> None:
        self.types = tuple(element_types)
        kept = [stored_type(type_) for type_ in self.types]
        columns = [type_.with_shape((None, *type_.dims)) for type_ in kept]
        super().__init__(columns=[Cell(blank(column), column) for column in columns])

    def reserve(self, count: Tensor) -> None:
        """Makes room for `count` elements, doubling so that adding one at a time stays cheap."""

        def grow() -> None:
            for column in self.columns:
                column.set(grown(column.get(), 2 * count))

        if self.columns:
            branch(count > shaping.dims_of(self.columns[0].get())[0], grow, None, Scope())

    def get(self, place: Dim) -> list[Tensor]:
        pairs = zip(self.columns, self.types, strict=True)
        return [restored(shaping.row(column.get(), place), type_) for column, type_ in pairs]

    def put(self, place: Dim, tensors: Sequence[Tensor]) -> None:
        for column, tensor, type_ in zip(self.columns, tensors, self.types, strict=True):
            kept = stored(tensor, type_)
            column.set(shaping.with_row(column.get(), place, kept))

    def move(self, source: Dim, target: Dim) -> None:
        for column in self.columns:
            rows = column.get()
            column.set(shaping.with_row(rows, target, shaping.row(rows, source)))
