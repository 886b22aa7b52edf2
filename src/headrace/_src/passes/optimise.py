"""The passes, in their order."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from headrace._src.ir.nodes import Function
from headrace._src.ir.verifier import verify
from headrace._src.passes.branches import join_branches
from headrace._src.passes.column_sums import join_column_sums
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.passes.decoding import decode_natively
from headrace._src.passes.decompose import decompose
from headrace._src.passes.layers import fuse_biases, fuse_transposes
from headrace._src.passes.pipelines import inline_pipelines, specialise
from headrace._src.passes.pooled_masks import mask_before_spreading
from headrace._src.passes.ranks import forget_ranks
from headrace._src.passes.recurrences import speed_up_recurrences
from headrace._src.passes.rolling import is_long, roll_loops
from headrace._src.passes.saved_updates import update_saved_in_place
from headrace._src.passes.siblings import join_siblings
from headrace._src.passes.simplify import simplify
from headrace._src.prims.control import Call

_DEEPEST_PIPELINES = 4
_FOR_LARGE_OPS = (
    decode_natively,
    mask_before_spreading,
    join_column_sums,
    fuse_transposes,
    fuse_biases,
    speed_up_recurrences,
)


def optimise(function: Function, tables: Mapping[int, Any]) -> list[Function]:
    """An optimised copy of a function, then of each function that it calls."""
    first = _optimised(specialise(function, tables) if tables else function)
    copies, callees = [first], {}
    for copy in copies:
        for op in copy.walk():
            if op.primitive is Call:
                callee = op.attrs["callee"]
                if callee not in callees:
                    callees[callee] = _optimised(callee, op.attrs["types"])
                    copies.append(callees[callee])
                op.attrs["callee"] = callees[callee]
    return copies


def _optimised(function: Function, result_types: Any = None) -> Function:
    result_types = result_types or function.result_types
    function = simplify(function)
    if is_long(function):
        remove_dead_code(function)
        function = simplify(function) if roll_loops(function) else function
    for _ in range(_DEEPEST_PIPELINES):
        if not inline_pipelines(function):
            break
        function = simplify(function)
    remove_dead_code(function)
    if decompose(function, lambda op: op.primitive.can_lower(op)):
        function = simplify(function)
        remove_dead_code(function)
    if join_branches(function):
        function = simplify(function)
        remove_dead_code(function)
    if sum(change(function) for change in _FOR_LARGE_OPS):
        remove_dead_code(function)
    if join_siblings(function):
        remove_dead_code(function)
    update_saved_in_place(function)
    forget_ranks(function, result_types)
    if os.environ.get("HEADRACE_VERIFY"):
        verify(function)
    return function
