"""A user's function runs where its `tf.device` blocks, and the one around its call, say."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.program import Program
from headrace._src.core import devices, services
from headrace._src.ir.nodes import Function


class PlacedProgram(Program):
    """Its gates do not look for a block around the call: use them only if none is open."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._plans: dict[str, Any] = {}

    @functools.cached_property
    def _names_a_device(self) -> bool:
        return any(devices.is_xla(op.site.device) for op in self.function.walk())

    def _plan(self) -> Any:
        """How it is split between the host and devices, or None if it is not."""
        if self._is_interpreted:
            return None
        around = devices.scope.device
        if not devices.is_xla(around) and not self._names_a_device:
            return None
        if around not in self._plans:
            self._plans[around] = services.accelerators().plan_for(self.function, around)
        return self._plans[around]

    def run(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        plan = self._plan()
        return plan.run(arrays) if plan else super().run(arrays)

    def gate(self, tensor_class: Any, captures: Sequence[np.ndarray], single: bool = False) -> Any:
        if self._names_a_device:
            return lambda *tensors: NotImplemented
        return super().gate(tensor_class, captures, single)

    def explain(self, arrays: Sequence[np.ndarray]) -> str:
        plan = self._plan()
        return plan.explain(arrays) if plan else super().explain(arrays)
