"""The places where a mask is true: the source of shapes that depend on data."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Array, Lowering


@primitive
class Nonzero(Primitive):
    """Takes a bool vector."""

    reads_lazily = True

    def result_type(self, mask: TensorType) -> TensorType:
        mask.require("b", "a mask")
        return TensorType(dtypes.int64, (None,))

    def evaluate(self, xp: Any, mask: Any) -> Any:
        return np.flatnonzero(mask).astype(np.int64, copy=False)

    def lower(self, k: Lowering, mask: Array) -> Array:
        places = k.allocate(mask.dims, on_heap=True)
        count = k.code.variable(k.literal(0, dtypes.int64))

        def note(index: Any) -> None:
            places.data[count.value] = index.value_of(0)
            count.value += mask.at(index).to_index()

        k.each(mask.dims, note, [mask], vectors=False)
        return k.window(places, [0], [count.value], [1])
