"""Rules for Variables and tables."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ir import types
from headrace._src.prims import cells
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.tensor import random_keys

# With this name, each run of the op makes a new Variable.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


class RandomState:
    """Stands for a cell of Headrace's own random state. Each read is one of TensorFlow's draws.

    So every stream seems to have just restarted, and an op with a seed makes its key from that and
    from the global seed. The draws for the global seed are seeded, and so are such an op's numbers.
    """

    def __init__(self, payload: np.ndarray) -> None:
        is_seed = random_keys.is_global_seed(payload)
        self._seed = 1 + int(payload.item().load(0)) % 2**30 if is_seed else None
        self._reads = itertools.count()

    def read(self, g: Graph) -> Output:
        seeds = {"seed": self._seed, "seed2": next(self._reads)} if self._seed else {}
        bounds = (g.constant(x, dtypes.int64) for x in (dtypes.int64.min, dtypes.int64.max))
        bits = g("RandomUniformInt", g.vector([]), *bounds, **seeds)
        made = g("Bitcast", bits, type=dtypes.uint64)
        made.origin = made.origin if seeds else ("fresh",)
        return made


def _require_variable(cell: Output) -> types.TensorType:
    if cell.contents is None:
        raise CannotExportError
    return cell.contents


@rule(cells.NewCells)
def _new(g: Graph, *values: Output, dtype: DType) -> Output:
    if types.role_of(dtype) != types.VARIABLE or len(values) != 1:
        raise CannotExportError("it makes a table or a dataset while it runs")
    (contents,) = types.contents_of(dtype)
    made = g("VarHandleOp", dtype=contents.dtype, shape=contents.shape, shared_name=_ANONYMOUS)
    made.contents, made.shape = contents, ()
    _write(g, made, *values, field=0)
    return made


@rule(cells.Read)
def _read(g: Graph, cell: Any, *, field: int) -> Output:
    if isinstance(cell, RandomState):
        return cell.read(g)
    made = g("ReadVariableOp", cell, dtype=_require_variable(cell).dtype)
    g.in_order("read")
    return made


@rule(cells.Write)
def _write(g: Graph, cell: Any, value: Output, *, field: int) -> None:
    if not isinstance(cell, RandomState):
        _require_variable(cell)
        g("AssignVariableOp", cell, value)
        g.in_order("write")


def _keys(g: Graph, table: Output, keys: Output) -> Output:
    return g.cast(keys, table.origin[1])


@rule("table_find")
def _find(g: Graph, table: Output, keys: Output, default: Output) -> Output:
    made = g("LookupTableFindV2", table, _keys(g, table, keys), default)
    g.in_order("read")
    return made


@rule("table_size")
def _size(g: Graph, table: Output) -> Output:
    made = g("LookupTableSizeV2", table)
    g.in_order("read")
    return made


@rule("table_entries")
def entries(g: Graph, table: Output) -> list[Output]:
    made = g("LookupTableExportV2", table, Tkeys=table.origin[1], Tvalues=table.origin[2])
    g.in_order("read")
    return made


@rule("table_insert")
def _insert(g: Graph, table: Output, keys: Output, values: Output) -> None:
    g("LookupTableInsertV2", table, _keys(g, table, keys), values)
    g.in_order("write")


@rule("table_remove")
def _remove(g: Graph, table: Output, keys: Output) -> None:
    g("LookupTableRemoveV2", table, _keys(g, table, keys))
    g.in_order("write")
