"""Entries for Variables and tables, which stand for themselves where a graph has a resource."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, FailedPreconditionError
from headrace._src.core.shapes import Shape
from headrace._src.ir import types
from headrace._src.ops import indexing, shapes
from headrace._src.ops.lookup import storage
from headrace._src.ops.lookup.initializers import KeyValueTensorInitializer, TextFileInitializer
from headrace._src.ops.lookup.lookup_table import (
    DenseHashTable,
    LookupInterface,
    MutableHashTable,
    StaticHashTable,
)
from headrace._src.prims.cells import NewCells
from headrace._src.raw_ops.arrays import strided, with_strided_block
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert, static_value
from headrace._src.tensor.variable import Variable


@entry("VarHandleOp")
def _new_variable(*, dtype: DType, shape: Shape | None) -> Variable:
    blank = shaping.zeros([dim or 0 for dim in shape or ()], dtype)
    cell = types.handle(types.VARIABLE, [types.TensorType(dtype, shape)])
    return Variable._compose(False, (bind(NewCells, blank, dtype=cell),))


@entry("ReadVariableOp")
def _read(variable: Variable, *, dtype: DType) -> Tensor:
    if variable.dtype is not dtype:
        raise DTypeError(f"A Variable of {variable.dtype.name} cannot be read as {dtype.name}.")
    return variable.read_value()


def _scatter(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda variable, indices, updates: method(variable, IndexedSlices(updates, indices))


def _assign_block(variable: Variable, block: Any, value: Tensor, masks: Any) -> None:
    variable._update(lambda whole: with_strided_block(whole, block, value, masks))


direct(
    AssignVariableOp=Variable.assign,
    AssignAddVariableOp=Variable.assign_add,
    AssignSubVariableOp=Variable.assign_sub,
    VariableShape=shapes.shape,
    VarIsInitializedOp=lambda variable: convert(True),
    DisableCopyOnRead=lambda variable: None,
    ResourceGather=lambda x, at, *, batch_dims: indexing.gather(x, at, batch_dims=batch_dims),
    ResourceGatherNd=indexing.gather_nd,
    ResourceScatterUpdate=_scatter(Variable.scatter_update),
    ResourceScatterAdd=_scatter(Variable.scatter_add),
    ResourceScatterSub=_scatter(Variable.scatter_sub),
    ResourceScatterMul=_scatter(Variable.scatter_mul),
    ResourceScatterDiv=_scatter(Variable.scatter_div),
    ResourceScatterMax=_scatter(Variable.scatter_max),
    ResourceScatterMin=_scatter(Variable.scatter_min),
    ResourceScatterNdUpdate=Variable.scatter_nd_update,
    ResourceScatterNdAdd=Variable.scatter_nd_add,
    ResourceScatterNdSub=Variable.scatter_nd_sub,
    ResourceScatterNdMax=Variable.scatter_nd_max,
    ResourceScatterNdMin=Variable.scatter_nd_min,
    ResourceStridedSliceAssign=strided(_assign_block),
)


class _FilledLater(StaticHashTable):
    """A graph makes a constant table with one op, and fills it with another."""

    def __init__(self, *, key_dtype: DType, value_dtype: DType) -> None:
        LookupInterface.__init__(self, key_dtype, value_dtype, "hash_table")

    def fill(self, initializer: Any) -> None:
        super().__init__(initializer, shaping.zeros([], self.value_dtype))

    def __getattr__(self, name: str) -> Any:
        if name == "_cells":
            raise FailedPreconditionError("The table has not been initialized.")
        raise AttributeError(name)


entry("HashTableV2", "AnonymousHashTable")(_FilledLater)


@entry("MutableHashTableV2", "AnonymousMutableHashTable")
@entry("MutableHashTableOfTensorsV2", "AnonymousMutableHashTableOfTensors")
def _new_table(*, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()) -> Any:
    return MutableHashTable(key_dtype, value_dtype, shaping.zeros(value_shape, value_dtype))


@entry("MutableDenseHashTableV2", "AnonymousMutableDenseHashTable")
def _new_dense_table(
    empty: Tensor, deleted: Tensor, *, value_dtype: DType, value_shape: Shape
) -> DenseHashTable:
    default = shaping.zeros(value_shape, value_dtype)
    return DenseHashTable(empty.dtype, value_dtype, default, empty, deleted)


@entry("LookupTableImportV2", "InitializeTableV2")
def fill_table(table: Any, keys: Tensor, values: Tensor) -> None:
    if isinstance(table, _FilledLater):
        return table.fill(
            KeyValueTensorInitializer(keys, values, table.key_dtype, table.value_dtype)
        )
    if isinstance(table, DenseHashTable):  # TensorFlow gives all of its buckets, a row each.
        keys = shaping.flatten(keys)
        is_used = (keys != table._reserved[0]) & (keys != table._reserved[1])
        values = shaping.reshape(values, [*shaping.dims_of(keys), *table._default.shape])
        keys, values = keys[is_used], values[is_used]
    table.remove(table.export()[0])
    return table.insert(keys, values)


@entry("InitializeTableFromTextFileV2", reads="filename")
def _fill_from_file(
    table: _FilledLater, filename: Tensor,
    *, key_index: int, value_index: int, vocab_size: int, delimiter: str, offset: int,
) -> None:  # fmt: skip
    path = static_value(convert(filename, dtypes.string))
    if path is None:
        raise FailedPreconditionError("The name of a table's file must be known while tracing.")
    columns = table.key_dtype, key_index, table.value_dtype, value_index
    size = None if vocab_size < 0 else vocab_size
    table.fill(TextFileInitializer(path.item(), *columns, size, delimiter, None, offset))


@entry("LookupTableFindV2")
def _find(table: Any, keys: Tensor, default: Tensor) -> Tensor:
    keys, default = convert(keys, table.key_dtype), convert(default, table.value_dtype)
    return storage.find(table._cells, keys, default)


direct(
    LookupTableSizeV2=lambda table: table.size(),
    LookupTableExportV2=lambda table: table.export(),
    LookupTableInsertV2=lambda table, keys, values: table.insert(keys, values),
    LookupTableRemoveV2=lambda table, keys: table.remove(keys),
)
