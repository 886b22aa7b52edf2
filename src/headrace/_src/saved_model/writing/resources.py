"""What a saved function captures: Variables, tables, assets and large constants.

Each is an object of the model, and a tensor of its top graph, which is what a server runs.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.specs import TensorSpec
from headrace._src.ir import types
from headrace._src.ops.lookup import storage
from headrace._src.raw_ops.signatures import RESOURCE
from headrace._src.saved_model.writing.graph import Graph, Output
from headrace._src.saved_model.writing.rules import state
from headrace._src.tensor.box import Tensor

_TEXT = TensorSpec([], dtypes.string)
# What TensorFlow's tables hold, by whether they can change and by the dtype of their keys.
_VALUES = {
    (False, dtypes.int64): "bool float32 float64 int32 int64 string",
    (False, dtypes.string): "bool float32 float64 int32 int64 string",
    (True, dtypes.int64): "float32 float64 int32 int64 string",
    (True, dtypes.string): "bool float32 float64 int32 int64",
}


class BuiltFunction(NamedTuple):
    """One of the functions by which TensorFlow makes, fills and saves a table."""

    name: str
    build: Callable[..., list[Output]]  # Takes a graph, the arguments, and the table if it `binds`.
    arguments: dict[str, TensorSpec]
    results: Any
    binds: bool = True

    @property
    def parameters(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.arguments])


def is_table(dtype: DType) -> bool:
    return (
        types.role_of(dtype) in (types.BOX, types.VARIABLE) and len(types.contents_of(dtype)) == 4
    )


class Table:
    """A hash table, by its cells. A constant one has its entries in the graph."""

    def __init__(self, cells: Tensor, number: int) -> None:
        keys, values, *_ = types.contents_of(cells.dtype)
        self.cells, self.name = cells, f"table_{number}"
        self.key_dtype, self.value_dtype, self.cell = keys.dtype, values.dtype, values.dims[1:]
        self.is_mutable = types.role_of(cells.dtype) == types.VARIABLE
        if self.value_dtype.name not in _VALUES[self.is_mutable, self.key_dtype].split():
            raise ValueError(
                f"A table from {self.key_dtype.name} to {self.value_dtype.name} cannot be put in a "
                "SavedModel, as TensorFlow has no such table. Use another dtype for its values."
            )

    def entries(self) -> list[np.ndarray]:
        return [np.asarray(part._value) for part in storage.entries(self.cells)]

    def marked(self, handle: Output) -> Output:
        handle.origin, handle.shape = ("table", self.key_dtype, self.value_dtype), ()
        return handle

    def create(self, g: Graph, shared_name: str) -> Output:
        facts: dict[str, Any] = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        if not self.is_mutable:
            return self.marked(g("HashTableV2", shared_name=shared_name, **facts))
        if self.cell:
            facts |= {"value_shape": self.cell}
        if shared_name:
            name = "MutableHashTableOfTensorsV2" if self.cell else "MutableHashTableV2"
            return self.marked(g(name, shared_name=shared_name, **facts))
        name = "AnonymousMutableHashTableOfTensors" if self.cell else "AnonymousMutableHashTable"
        return self.marked(g(name, **facts))

    def fill(self, g: Graph, handle: Output, keys: Any, values: Any) -> list[Output]:
        g("LookupTableImportV2", handle, keys, values)
        g.in_order("write")
        return [g.constant(1)]

    def initialize(self, g: Graph, handle: Output) -> list[Output]:
        if self.is_mutable:
            return [g.constant(1)]
        keys, values = self.entries()
        entries = g.constant(keys, self.key_dtype), g.constant(values, self.value_dtype)
        return self.fill(g, handle, *entries)

    def functions(self) -> dict[str, BuiltFunction]:
        # TensorFlow renames a constant table as it loads it. A mutable one with no name is private.
        name, done = "" if self.is_mutable else self.name, TensorSpec([], dtypes.int32)
        return {
            "_create_resource": BuiltFunction(
                "creator", lambda g: [self.create(g, name)], {}, TensorSpec([], RESOURCE), False
            ),
            "_initialize": BuiltFunction("initializer", self.initialize, {}, done),
            "_destroy_resource": BuiltFunction(
                "destroyer", lambda g: [g.constant(1)], {}, done, False
            ),
        }

    def checkpoint_functions(self) -> tuple[BuiltFunction, BuiltFunction]:
        parts = [TensorSpec(None, dtype) for dtype in (self.key_dtype, self.value_dtype)]

        def save(g: Graph, key: Output, handle: Output) -> list[Output]:
            named = zip(("-keys", "-values"), state.entries(g, handle), strict=True)
            return [x for end, part in named for x in (g("Add", key, end), g.constant(""), part)]

        def restore(g: Graph, keys: Output, values: Output, handle: Output) -> list[Output]:
            return self.fill(g, handle, keys, values)

        saved = [{"name": _TEXT, "slice_spec": _TEXT, "tensor": part} for part in parts]
        restored = {f"restored_tensors_{place}": part for place, part in enumerate(parts)}
        return (
            BuiltFunction("save_fn", save, {"checkpoint_key": _TEXT}, saved),
            BuiltFunction("restore_fn", restore, restored, TensorSpec([], dtypes.int32)),
        )
