"""Finds the buffers that a loop only fills in, so that no update need ask who else holds them."""

from __future__ import annotations

import collections

from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.prims.control import If, While
from headrace._src.prims.layout import Dimension


class Ownership:
    def __init__(self, function: Region) -> None:
        self._users: dict[Value, list[Op]] = collections.defaultdict(list)
        self._yielded_as: dict[Value, list[Value]] = collections.defaultdict(list)
        for op in function.walk():
            for value in op.operands:
                self._users[value].append(op)
            for region in op.regions if op.primitive is If else ():
                for value, result in zip(region.results, op.results, strict=True):
                    self._yielded_as[value].append(result)

    def is_only_updated(self, loop: Op, place: int) -> bool:
        """Whether a carried value is updated in place, and seems to be handed to nothing else.

        That is a guess, except that the loop's condition is sure to use only its shape.
        """
        tested = loop.attrs["condition"].parameters[place]
        if any(op.primitive is not Dimension for op in self._users[tested]):
            return False
        pending, is_updated = [loop.attrs["body"].parameters[place]], False
        seen = {tested}
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            pending += self._yielded_as[value]
            for op in self._users[value]:
                if op.primitive.updates_in_place and op.operands[0] is value:
                    pending, is_updated = [*pending, op.results[0]], True
                elif op.primitive is While:
                    inner = op.operands.index(value)
                    pending += [op.attrs["body"].parameters[inner], op.results[inner]]
                elif op.primitive.is_stateful or not op.primitive.reads_lazily:
                    return False
        return is_updated and not self._yielded_as[tested]
