"""The cotangents that a backward region collects for values from outside the forward one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from headrace._src.autodiff.activity import row_index_dtype
from headrace._src.autodiff.cotangents import Cotangent, GatherCotangent
from headrace._src.autodiff.steps import Key, cotangent_type, key_of
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Op, Region
from headrace._src.ir.types import TensorType
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.placeholders import blank

if TYPE_CHECKING:
    from headrace._src.autodiff.backward import Backward


class OuterValue(NamedTuple):
    """Its cotangent is a dense sum or, if it has an `index_dtype`, a list of rows."""

    key: Key
    primal: Tensor
    index_dtype: DType | None

    @property
    def type(self) -> TensorType:
        return cotangent_type(self.primal._type)

    @property
    def row_types(self) -> list[TensorType]:
        assert self.index_dtype is not None
        values = self.type.with_shape((None, *self.type.dims[1:]))
        return [values, TensorType(self.index_dtype, (None,))]

    def sum_so_far(self, walk: Backward) -> Tensor | None:
        found = walk.cotangents.get(self.key)
        return None if found is None or self.index_dtype else found.dense

    def condition(self, walk: Backward) -> Tensor | bool:
        """Whether the walk has a cotangent for it on the path that was run."""
        found = walk.cotangents.get(self.key)
        return found is not None and (True if found.condition is None else found.condition)

    def set_condition(self, walk: Backward, condition: Tensor | None) -> None:
        walk.cotangents[self.key].condition = condition
        walk.has_conditions |= condition is not None

    def was_reached(self, walk: Backward, start: Tensor | None) -> bool:
        found = walk.cotangents.get(self.key)
        return found is not None and (found.dense is not start or bool(found.sparse))

    def replace_sum(self, walk: Backward, total: Tensor) -> None:
        found = walk.cotangents.setdefault(self.key, Cotangent())
        found.dense, found.condition = total, None

    def rows(self, walk: Backward) -> Sequence[Tensor]:
        """The values and indices of the rows that a walk has found."""
        assert self.index_dtype is not None
        if self.key not in walk.cotangents:
            return [blank(type_) for type_ in self.row_types]
        return walk.cotangents[self.key].as_rows(self.type.dims[1:], self.index_dtype)

    def add_rows(self, walk: Backward, values: Tensor, indices: Tensor) -> None:
        walk.add(self.key, GatherCotangent(values, [indices], 0))


def outer_values(backward: Backward, op: Op, regions: Sequence[Region]) -> list[OuterValue]:
    """The values from outside that these regions of an op use, and that lead to a source."""
    used = {key_of(value): value for region in regions for value in region.free_values()}
    return [
        OuterValue(key, staged(value), row_index_dtype(op, value))
        for key, value in used.items()
        if key in backward.active
    ]
