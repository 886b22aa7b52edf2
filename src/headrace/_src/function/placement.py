"""Where a user's function runs: as `tf.device` says, or with its arguments, or where it pays."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.backends.cpu.program import Program
from headrace._src.core import buffers, devices, services
from headrace._src.ir.nodes import Function
from headrace._src.passes import work
from headrace._src.prims.control import While
from headrace._src.prims.replicas import RunReplicas


def for_step(step: Function, shapes: Sequence[Any]) -> Callable[[], Any]:
    """What makes the block for a loop around `step`, which will mostly get these shapes."""
    if not devices.may_have_accelerators():
        return contextlib.nullcontext
    sizes = [shapes[place][axis] for place, axis in _open_dims(step) if place < len(shapes)]
    pays = work.of_function(step, _leading(sizes)).pays

    def block() -> Any:
        chosen = devices.scope.device or (pays and devices.default_accelerator())
        return devices.device(chosen or devices.HOST)

    return block


def needs_exact_shapes(step: Function, shapes: Sequence[Any]) -> bool:
    """Whether it loops on a device. Tensors with open dimensions lie end to end in a loop's lists,
    which costs a table to look them up in, and spare room."""
    with for_step(step, shapes)():
        is_placed = devices.is_xla(devices.scope.device)
    loops = any(op.primitive is While for op in step.walk())
    return is_placed and loops and bool(_open_dims(step))


def _open_dims(function: Function) -> list[tuple[int, int]]:
    shapes = enumerate(value.shape or () for value in function.parameters)
    return [(at, axis) for at, shape in shapes for axis, dim in enumerate(shape) if dim is None]


def _leading(sizes: Sequence[int]) -> tuple[int, ...]:
    """The largest few, rounded down to powers of two so that few estimates are made."""
    return tuple(sorted((1 << size.bit_length() >> 1 for size in sizes), reverse=True)[:3])


class PlacedProgram(Program):
    """It takes and gives a device's buffers too. Its gates do not look for a block around the
    call: use them only if none is open."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._plans: dict[str, Any] = {}
        self._estimates: dict[tuple[int, ...], work.Estimate] = {}

    @functools.cached_property
    def _names_a_device(self) -> bool:
        return any(
            op.attrs["step"].item.device
            if op.primitive is RunReplicas
            else devices.is_xla(op.site.device)
            for op in self.function.walk()
        )

    @functools.cached_property
    def _open_dims(self) -> list[tuple[int, int]]:
        return _open_dims(self.function)

    def _estimate(self, arrays: Sequence[Any]) -> work.Estimate:
        sizes = _leading([arrays[place].shape[axis] for place, axis in self._open_dims])
        if sizes not in self._estimates:
            self._estimates[sizes] = work.of_function(self.function, sizes)
        return self._estimates[sizes]

    def _device(self, arrays: Sequence[Any]) -> str:
        """Where the ops go that no block inside the function places."""
        if devices.scope.device:
            return devices.scope.device
        if holder := buffers.device_of(arrays):
            return holder.name
        if devices.may_have_accelerators() and self._estimate(arrays).pays:
            return devices.default_accelerator()
        return ""

    def _plan(self, arrays: Sequence[Any]) -> Any:
        """How it is split between the host and devices, or None if it is not."""
        if self._is_interpreted:
            return None
        around = self._device(arrays)
        if not devices.is_xla(around) and not self._names_a_device:
            return None
        if around not in self._plans:
            self._plans[around] = services.accelerators().plan_for(self.function, around)
        return self._plans[around]

    def run(self, arrays: Sequence[Any]) -> Sequence[Any]:
        plan = self._plan(arrays)
        return plan.run(arrays) if plan else super().run([*map(buffers.on_host, arrays)])

    def gate(self, tensor_class: Any, captures: Sequence[Any], single: bool = False) -> Any:
        may_move = devices.may_have_accelerators() and (self._open_dims or self._estimate(()).pays)
        if self._names_a_device or (may_move and devices.default_accelerator()):
            return lambda *tensors: NotImplemented
        return super().gate(tensor_class, captures, single)

    def explain(self, arrays: Sequence[Any]) -> str:
        plan = self._plan(arrays)
        text = plan.explain(arrays) if plan else super().explain(arrays)
        accelerator = "" if devices.scope.device else devices.default_accelerator()
        if not accelerator or buffers.device_of(arrays):
            return text
        amount, overhead = estimate = self._estimate(arrays)
        where = f"It runs on {accelerator}" if estimate.pays else "It stays on the CPU"
        return (
            f"{text}\n{where}, as its work (about {amount:,} element operations) is "
            f"{'more' if estimate.pays else 'less'} than that of launching it on {accelerator} "
            f"(about {overhead:,}). A `tf.device` block overrides this."
        )
