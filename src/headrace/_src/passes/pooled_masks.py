"""Takes the gradient of a ReLU on the small side of the max pool that follows it.

Only a window's largest cell gets a gradient, and the pool's result tells whether that is positive.
"""

from __future__ import annotations

from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Function, Op, Value
from headrace._src.passes.editing import Builder, maker, number_in, rewrite, users_in
from headrace._src.passes.recomputing import SMALLEST
from headrace._src.prims.arithmetic import Less, Select
from headrace._src.prims.pooling import MaxPool, MaxPoolGradient
from headrace._src.prims.reductions import Reduce


def mask_before_spreading(function: Function) -> bool:
    """Changes the function, and returns whether it did."""
    spreads = [op for op in function.walk() if op.primitive is MaxPoolGradient]
    users = users_in(function) if spreads else {}
    pools = {op: pool for op in spreads if (pool := _pool_to_mask_by(op, users))}
    selects = {users[op.results[0]][0] for op in pools}
    masked: dict[Value, Value] = {}  # For each new gradient, what it spreads.

    def replace(build: Builder, op: Op) -> list[Value] | None:
        if op in pools:
            (x, given), zero = op.operands, build.constant(0, op.results[0].type.dtype)
            given = build(Select, build(Less, zero, pools[op].results[0]), given, zero)
            spread = build(MaxPoolGradient, x, given, **op.attrs)
            masked[spread] = given
            return [spread]
        if op.primitive is Reduce and op.operands[0] in masked:  # The gradient of a bias.
            given = masked[op.operands[0]]
            if op.attrs == {"axes": tuple(range(len(given.shape) - 1)), "kind": "sum"}:
                return [build(Reduce, given, **op.attrs)]
        return [op.operands[1]] if op in selects else None

    return bool(pools) and rewrite(function, replace)


def _pool_to_mask_by(spread: Op, users: dict[Value, list[Op | None]]) -> Op | None:
    """The pool of a gradient that is only used where the pool's input is positive."""
    (x, given), (result,) = spread.operands, spread.results
    select = users[result][0] if len(users[result]) == 1 else None
    if not select or select.primitive is not Select or typical_size(x.shape) < SMALLEST:
        return None
    test = maker(select.operands[0], Less)
    if not test or test.operands[1] is not x or select.operands[1] is not result:
        return None
    if not number_in(test.operands[0]) == number_in(select.operands[2]) == 0:
        return None
    for pool in users[x][: users[x].index(spread)]:
        if pool and pool.primitive is MaxPool and pool.attrs == spread.attrs:
            if pool.results[0].region is result.region and pool.results[0].type == given.type:
                return pool
    return None
