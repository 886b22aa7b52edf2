"""The keys that a stage has seen, numbered in order of arrival."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.computed import blank_cell, staged_python
from headrace._src.data.engine.stage import Cell, State
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.ops.ragged.splits import length
from headrace._src.ops.sorting import argsort
from headrace._src.prims.hash_index import EnterKeys, FindKeys
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert

_FIRST_ROOM = 8


class Keys(State):
    """A log of int64s or strings, and an index of `runtime.tables` with twice its room."""

    def __init__(self, dtype: DType) -> None:
        self._is_text = dtype is dtypes.string
        index = Cell(shaping.zeros([2], dtypes.int64), INDEX.with_shape([None]))
        super().__init__(log=blank_cell(TensorType(dtype, (None,))), index=index, count=Cell(0))

    def find(self, key: Tensor) -> Tensor:
        """Its number, or -1."""
        return bind(FindKeys, key, self.index.get(), self.log.get(), convert(self._is_text))

    @staged_python
    def add(self, key: Tensor) -> Tensor:
        """Numbers a key that is new."""
        number = self.count.get()
        first = number
        if number == length(self.log.get()):
            room = shaping.at_least(2 * number, _FIRST_ROOM)
            log, index = (
                element_buffer.grown(self.log.get(), room),
                shaping.zeros([2 * room + 1], INDEX.dtype),
            )
            self.log.set(log)
            self.index.set(index)
            first = shaping.dim_tensor(0)
        self.log.set(shaping.with_row(self.log.get(), number, key))
        added = self.log.get(), first, number + 1, convert(self._is_text)
        self.index.set(bind(EnterKeys, self.index.get(), *added))
        self.count.set(number + 1)
        return number

    def in_order(self) -> Tensor:
        """The numbers, by ascending key."""
        return cast(argsort(shaping.block(self.log.get(), [0], [self.count.get()])), dtypes.int64)
