"""Which values of a step may differ between its replicas."""

from __future__ import annotations

from collections.abc import Iterable

from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.prims.cells import Write
from headrace._src.prims.control import If, Try, While
from headrace._src.prims.layout import Dimension
from headrace._src.prims.replicas import COLLECTIVES, ReplicaNumber


class Variance:
    """A Variable's handle counts as `varying` if its contents may.

    If the replicas `are_even`, their tensors have the same shapes.
    """

    def __init__(self, function: Function, varying: Iterable[Value], are_even: bool) -> None:
        self._are_even = are_even
        self.varying = set(varying)
        self.written: set[Value] = set()
        self.optional_exchange: Op | None = None  # One that some replicas may not come to.
        known = -1
        while known != len(self.varying):
            known = len(self.varying)
            self._visit(function, is_optional=False)

    def _visit(self, region: Region, is_optional: bool) -> None:
        for op in region.ops:
            varies = is_optional or not self.varying.isdisjoint(op.operands)
            if op.primitive in COLLECTIVES:
                self.optional_exchange = op if is_optional else self.optional_exchange
            elif op.primitive is Write:
                self.written.add(op.operands[0])
                self.varying.update(op.operands[:varies])
            elif op.primitive is Dimension and self._are_even:
                continue
            elif op.regions:
                self._visit_structured(op, is_optional)
            elif op.primitive is ReplicaNumber or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)

    def _visit_structured(self, op: Op, is_optional: bool) -> None:
        first, second = op.regions[0], op.regions[-1]
        if op.primitive is While:
            choice_varies = first.results[0] in self.varying
            sources, targets = [op.operands, second.results], [first.parameters, second.parameters]
        else:
            choice_varies = op.primitive is not If or op.operands[0] in self.varying
            sources, targets = [first.results, second.results], []
        for region in op.regions:
            is_entered = op.primitive is Try and region is first
            self._visit(region, is_optional or (choice_varies and not is_entered))
        for place, result in enumerate(op.results):
            if choice_varies or any(each[place] in self.varying for each in sources):
                self.varying.update([result, *(each[place] for each in targets)])
