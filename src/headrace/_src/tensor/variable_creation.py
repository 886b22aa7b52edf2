"""Where a new Variable's cell comes from: made now, or by the program that is being traced."""

from __future__ import annotations

import linecache
import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.errors import StagingError
from headrace._src.core.sites import Site, explained
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import NewCells, Write
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert, static_value
from headrace._src.tensor.lifting import lift
from headrace._src.tensor.trace import Trace, current


class Birth(NamedTuple):
    """A Variable that was made while tracing."""

    variable: Callable[[], Any]  # A weak reference.
    site: Site
    is_repeated: bool  # It was made in a loop, a branch or a dataset's function.
    # If only the traced program can give it its value: a cell that says whether it has.
    assigned_flag: Tensor | None

    @property
    def is_pending(self) -> bool:
        return self.assigned_flag is not None and not self.assigned_flag._value[()].load(0)


def new_cell(initial: np.ndarray, type_: TensorType) -> Tensor:
    """The handle of a new Variable cell, made at once even while tracing."""
    dtype = types.handle(types.VARIABLE, [type_])
    return Tensor(types.object_scalar(Handle(dtype, [initial.view()])), dtype)


def is_repeated(trace: Trace | None) -> bool:
    """Whether one call may run what is now being traced other than exactly once."""
    if trace is None:
        return False
    return trace.is_repeated or len(trace.regions) > 1 or is_repeated(trace.parent)


def cell_for(variable: Any, initial: Tensor, type_: TensorType) -> Tensor:
    """The handle for a new Variable, whose `type_` accepts `initial`."""
    trace = current.trace
    if trace is None:
        return new_cell(initial._concrete("an eager value"), type_)
    site, repeats, flag = trace.where(), is_repeated(trace), None
    if trace.makes_local_variables:
        handle = bind(NewCells, initial, dtype=types.handle(types.VARIABLE, [type_]))
    else:
        known = static_value(initial)
        if known is None:
            known = lift(trace, value_of(initial), may_reorder_draws=repeats)
        if known is None and repeats:
            raise _made_in_a_loop(site)
        blank = types.blank_array(type_.dtype, [dim or 0 for dim in type_.shape or ()])
        handle = new_cell(blank if known is None else known, type_)
        if known is None:
            flag = new_cell(np.array(False), types.BOOL)
            bind(Write, handle, initial, field=0)
            bind(Write, flag, convert(True), field=0)
    trace.births.append(Birth(weakref.ref(variable), site, repeats, flag))
    return handle


def _made_in_a_loop(site: Site) -> StagingError:
    line = linecache.getline(site.file, site.line).partition("Variable(")[2]
    sliced = re.search(r"([\w.]+)\[([^][:]+)\]", line)
    table, place = sliced.groups() if sliced else ("table", "row, 0")
    return StagingError(
        explained(
            "A Variable cannot be made from a value that is computed inside a compiled loop, "
            "branch or dataset.",
            f"It would hold a copy, so `{table}` would not change. To set a cell, write one of:",
            f"  {table}[{place}] = value",
            f"  {table} = tf.tensor_scatter_nd_update({table}, [[{place}]], [value])",
            "To keep state, make the Variable beforehand, and `assign` to it here.",
            site=site,
        )
    )
