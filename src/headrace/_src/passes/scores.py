"""Finds the scores of attention among plain ops.

Scores are what follows from a wide product of narrow matrices, element by element and row by row,
and ends in further products. Any mask, bias or scaling may be among those ops, as may their
gradients.
"""

from __future__ import annotations

import math

from headrace._src.ir.nodes import Op, Value
from headrace._src.passes.editing import maker
from headrace._src.passes.symbolic_dims import SymbolicDims
from headrace._src.prims.layout import Broadcast, Constant, Dimension, Reshape, Transpose
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.reductions import Reduce

# Fewer scores than this stay in the last cache, and are quicker to keep than to compute again.
FEWEST_SCORES = 1 << 22
BLOCK = 1 << 19  # Scores: enough for threads to share.
_UNKNOWN_BATCH, _FEWEST_QUERIES = 16, 32


def tensors_of(op: Op) -> list[Value]:
    """Its operands, without those that give a size."""
    return op.operands[:1] if op.primitive in (Reshape, Broadcast) else op.operands


def makes_scores(op: Op) -> bool:
    if op.primitive is not Matmul or not op.primitive.can_lower(op):
        return False
    (a, b), shape = op.operands, op.results[0].shape
    depth = a.shape[-2 if op.attrs["transpose_a"] else -1]
    if None in (depth, *shape[1:], shape[-2]) or not len(a.shape) == len(b.shape) == len(shape) > 2:
        return False
    each, batch = math.prod(shape[1:]), shape[0]
    is_large = each * (batch or _UNKNOWN_BATCH) >= FEWEST_SCORES and (batch or 2 * each >= BLOCK)
    return bool(is_large) and min(shape[-2:]) >= 2 * depth


class Scores:
    """The ops that make one attention's scores, in order, and the products that use them."""

    def __init__(self, seed: Op, users: dict[Value, list[Op | None]]) -> None:
        (self.first,) = seed.results
        self.shape, self.leading = self.first.shape, len(self.first.shape) - 2
        self.ops, self.ends, self.measures = {seed}, set[Op](), set[Op]()
        self.is_closed = True  # Nothing else needs them.
        pending = [seed]
        while pending:
            op = pending.pop()
            found = [v.op for v in op.operands if v.op and self._is_joined(v.op)]
            for user in users[op.results[0]]:
                if user is None or any(v.region is not self.first.region for v in user.results):
                    self.is_closed = False
                elif user.primitive in (Matmul, Dimension):
                    (self.ends if user.primitive is Matmul else self.measures).add(user)
                elif self._keeps_leading_axes(user):
                    found.append(user)
                else:
                    self.is_closed = False
            pending += {each for each in found if each not in self.ops}
            self.ops.update(found)

    def _is_joined(self, op: Op) -> bool:
        """Whether it has scores from another product, such as the gradient's."""
        while op.primitive in (Transpose, Reshape) and self._keeps_leading_axes(op):
            if op.operands[0].op is None:
                return False
            op = op.operands[0].op
        return (
            makes_scores(op)
            and op.results[0].region is self.first.region
            and self._fits(op.results[0])
        )

    def _fits(self, value: Value) -> bool:
        shape = value.shape
        return (
            shape is not None
            and shape[: self.leading] == self.shape[: self.leading]
            and None not in shape[1:]
        )

    def _keeps_leading_axes(self, op: Op) -> bool:
        if len(op.results) != 1 or not op.primitive.can_lower(op) or not self._fits(op.results[0]):
            return False
        if op.primitive is Reduce:
            return min(op.attrs["axes"], default=-1) >= self.leading
        if op.primitive is Transpose:
            return bool(op.attrs["axes"][: self.leading] == tuple(range(self.leading)))
        if op.primitive is Reshape:
            return self._fits(op.operands[0])
        rank = len(op.results[0].shape)
        is_aligned = all(len(v.shape) == rank for v in op.operands if v.op in self.ops)
        return is_aligned and (isinstance(op.primitive, Pointwise) or op.primitive is Broadcast)

    def splits_queries(self) -> bool:
        """Whether each row of scores is computed by itself."""
        rows = self.shape[:-1]
        for op in self.ops:
            is_flipped = op.primitive is Transpose or op.attrs.get("transpose_a")
            if is_flipped or op.results[0].shape[: len(rows)] != rows:
                return False
            if op.primitive is Reduce and op.attrs["axes"] != (len(rows),):
                return False
        return all(
            op.operands[1].op not in self.ops
            and not (op.attrs["transpose_a"] and op.attrs["transpose_b"])
            # Values shaped like the scores may be made inside, a block of queries at a time.
            and op.operands[1].shape != self.shape
            for op in self.ends
        )

    def is_attention(self, symbols: SymbolicDims) -> bool:
        if not self.is_closed or not any(op.primitive is Reduce for op in self.ops):
            return False
        rank = len(self.shape)
        for op in self.ends:
            values = (*op.operands, *op.results)
            if (
                op in self.ops
                or not self._fits(op.results[0])
                or any(len(v.shape) != rank for v in values)
            ):
                return False
        # The one unknown dimension is the same everywhere, so no op can fail.
        return bool(self.ends) and all(
            self._has_same_batch(
                x, x if op.primitive in (Reduce, Reshape) else op.results[0], symbols
            )
            for op in self.ops | self.ends
            for x in (*tensors_of(op), *op.results)
        )

    def is_made_inside(self, value: Value, symbols: SymbolicDims) -> bool:
        """Besides the scores, numbers are, and masks that are made of smaller tensors."""
        op = value.op
        if op in self.ops or (maker(value, Constant) and value.shape == ()):
            return True
        if (
            op is None
            or value.shape != self.shape
            or op.primitive.effects
            or not op.primitive.can_lower(op)
        ):
            return False
        if op.primitive is not Broadcast and not isinstance(op.primitive, Pointwise):
            return False
        return all(
            self.is_made_inside(x, symbols)
            if x.shape == self.shape
            else self._has_same_batch(x, value, symbols)
            for x in tensors_of(op)
        ) and self._has_same_batch(value, value, symbols)

    def _has_same_batch(self, x: Value, result: Value, symbols: SymbolicDims) -> bool:
        """Whether an operand's only unknown dimension, if it has one, is known to be the batch."""
        if None not in x.shape:
            return True
        return (
            None not in x.shape[1:]
            and len(x.shape) == len(result.shape)
            and symbols.of(x) == symbols.of(self.first)
        )

    def block_sizes(self) -> list[int]:
        """Along the leading axes, and along the queries if they are split."""
        count = self.leading + self.splits_queries()
        room, sizes = max(BLOCK // math.prod(self.shape[count:]), 1), list[int]()
        for axis in reversed(range(count)):
            dim = self.shape[axis] or 1
            size = max(n for n in range(1, min(room, dim) + 1) if dim % n == 0)
            fewest = min(dim, _FEWEST_QUERIES)  # Products need rows, whatever the room.
            if axis == self.leading and size < fewest:
                size = min(n for n in range(fewest, dim + 1) if dim % n == 0)
            sizes.insert(0, size)
            room = max(room // size, 1) if size == dim else 1
        return sizes
