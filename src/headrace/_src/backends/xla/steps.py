"""The steps of a plan. Each has `run(values)`, which adds its results to those of the call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from headrace._src.backends.cpu.program import Program
from headrace._src.backends.cpu.single_ops import run_kernel
from headrace._src.backends.xla import streams
from headrace._src.backends.xla.backend import download
from headrace._src.backends.xla.launches import Declined, Executable, Launcher, Values
from headrace._src.backends.xla.survey import Survey
from headrace._src.backends.xla.translation import Translation
from headrace._src.core import devices
from headrace._src.core.buffers import Buffer, on_host
from headrace._src.core.sites import NOWHERE, warn
from headrace._src.ir.clone import append_like, clone_attrs
from headrace._src.ir.interpreter import Interpreter
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import object_scalar
from headrace._src.prims.cells import Write
from headrace._src.prims.control import Call, HostCall, PyFunction, While
from headrace._src.prims.layout import Constant, Dimension

_MOST_INTERPRETED = 24
# Until a launch that can fail has gone well so often in a row, its call waits for the verdict.
_TRUSTED_AFTER = 16


class Step(Protocol):
    def run(self, values: Values) -> None: ...


class StepList:
    """The steps of a region."""

    def __init__(self, region: Region, steps: Sequence[Step]) -> None:
        self.region, self.steps = region, steps

    @property
    def uses_a_device(self) -> bool:
        return not all(isinstance(step, OnHost) for step in self.steps)

    def run(self, values: Values, arguments: Sequence[Any] = ()) -> list[Any]:
        values.update(zip(self.region.parameters, arguments, strict=True))
        for step in self.steps:
            step.run(values)
        return [values[value] for value in self.region.results]


class OnHost:
    """Consecutive ops, as machine code. A few simple ones are not worth compiling."""

    def __init__(self, ops: Sequence[Op], outputs: Sequence[Value]) -> None:
        self.ops, self._outputs = ops, outputs
        own = {value for op in ops for value in op.results}
        self._given = list(dict.fromkeys(v for op in ops for v in op.inputs() if v not in own))
        self.inputs = [v for v in self._given if not (v.op and v.op.primitive is Constant)]
        # What the program can see must not happen after a launch that has failed.
        self._waits = any(
            each.primitive in (Write, HostCall, PyFunction, Call)
            and each.site.device != devices.FEED
            for op in ops
            for each in op.walk()
        )
        # Only its shape is wanted of such an input, so it may stay on its device.
        self._only_measured = set(self.inputs) - {
            value for op in ops if op.primitive is not Dimension for value in op.inputs()
        }

    @functools.cached_property
    def _function(self) -> Function:
        function = Function("host", [value.type for value in self.inputs])
        renaming = dict(zip(self.inputs, function.parameters, strict=True))
        constants = [value.op for value in self._given if value.op and value not in renaming]
        for op in (*constants, *self.ops):
            operands = [renaming[value] for value in op.operands]
            results = append_like(function, op, operands, clone_attrs(op, renaming))
            renaming.update(zip(op.results, results, strict=True))
        function.results = [renaming[value] for value in self._outputs]
        return function

    @functools.cached_property
    def _program(self) -> Program | None:
        ops = list(self._function.walk())
        # Only machine code keeps other threads out from a Variable's read to its write.
        if len(ops) > _MOST_INTERPRETED or any(op.primitive in (While, Call, Write) for op in ops):
            return Program(self._function)
        return None

    def run(self, values: Values, briefly: bool = False) -> None:
        """With `briefly`, it is expected to raise, and so compiles nothing."""
        if self._waits:
            streams.settle()
        program = None if briefly else self._program
        kept = self._only_measured if program is None else ()
        arrays = [values[v] if v in kept else on_host(values[v]) for v in self.inputs]
        if program is None:
            results: Sequence[Any] = Interpreter(run_kernel).run(self._function, arrays)
        else:
            results = program.run(arrays)
        values.update(zip(self._outputs, results, strict=True))


class OnDevice:
    """Consecutive ops, as one launch. If it fails, the host runs them to meet the error.

    If it `is_watched`, an error is always raised at once, and not at the next wait.
    """

    def __init__(
        self,
        ops: Sequence[Op],
        outputs: Sequence[Value],
        survey: Survey,
        is_watched: bool,
        device: Any = None,
    ) -> None:
        self.ops, self.survey, self._outputs, self._is_watched = ops, survey, outputs, is_watched
        self._site = next((op.site for op in reversed(ops) if op.site.line), NOWHERE)
        self.launcher = Launcher(survey, self._build, self._site, device=device)
        self._on_host = OnHost(ops, outputs)
        self._streak, self._has_warned = 0, False
        # If it has loops: the same ops with the host driving those, so that shapes may change.
        self.apart: Callable[[], Sequence[Step]] | None = None

    def _build(self, translation: Translation, extras: Any) -> Any:
        before = dict(translation.cells)
        translation.ops(self.ops)
        translation.ok = self._verdict(translation)
        if self.launcher.donates:
            translation.undo_unless_ok(before)
        return translation.ok, [translation.get(value) for value in self._outputs]

    def _verdict(self, translation: Translation) -> Any:
        return translation.ok

    def _needed_to_repeat(self, values: Values) -> Values:
        return {value: values[value] for value in self._on_host.inputs}

    def run(self, values: Values) -> None:
        try:
            results = self.launch(values)
        except Declined:
            if self.apart is not None:
                for step in self.apart():
                    step.run(values)
                return
            streams.settle()
            self.run_on_host(values, has_failed=False)
            self._warn_of_refusal()
            return
        if results is None:
            self.run_on_host(values, has_failed=True)
        else:
            device, verdict = self.launcher.device, streams.current.stream.latest
            for value, array in zip(self._outputs, results, strict=True):
                values[value] = Buffer(device, array, verdict)

    def _warn_of_refusal(self) -> None:
        device, reasons, site = self.launcher.device, self.launcher.refusals, self._site
        if device.platform != "cpu" and reasons and not self._has_warned:
            self._has_warned = True
            problem = f"This runs on the CPU, and not on {device.name}, as {next(iter(reasons))}"
            warn(problem, site=site, kind=RuntimeWarning)

    def run_on_host(self, values: Values, has_failed: bool) -> None:
        self._on_host.run(values, briefly=has_failed and not self.survey.written)

    def launch(self, values: Values) -> Any:
        """Gives its results, or None if it is known to have failed."""
        launcher, stream, found = self.launcher, streams.current.stream, []
        waits = self._is_watched or self._streak < _TRUSTED_AFTER or not launcher.donates

        def conclude(executable: Executable, ok: Any, results: Any) -> bool:
            if launcher.donates and not executable.can_fail:
                pass
            elif waits or executable.is_unsure:
                if not download(ok):
                    return False
            else:
                given = self._needed_to_repeat(values)
                size = sum([x.size * x.dtype.itemsize for x in given.values()])
                repeat = functools.partial(self._repeat, given)
                stream.add(launcher.device, ok, repeat, size, self._site)
            found.append(results)
            return True

        stream.make_room()
        launcher.run(values, None, None, conclude)
        self._streak = self._streak + 1 if found else 0
        if not found:
            stream.settle()  # It may be an earlier launch that has failed.
        return found[0] if found else None

    def _repeat(self, values: Values) -> None:
        self._streak = 0
        self.run_on_host(values, has_failed=True)


class OnReplicas:
    """A strategy's step, which takes and gives what is on devices as it is."""

    def __init__(self, op: Op) -> None:
        self.op, self.step = op, op.attrs["step"].item

    def run(self, values: Values) -> None:
        results = self.step([values[value] for value in self.op.operands])
        values.update(zip(self.op.results, results, strict=True))


class Branch:
    def __init__(self, op: Op, then: StepList, otherwise: StepList) -> None:
        self.op, self.blocks = op, (then, otherwise)

    def run(self, values: Values) -> None:
        block = self.blocks[0 if on_host(values[self.op.operands[0]]) else 1]
        values.update(zip(self.op.results, block.run(values), strict=True))


class Guard:
    def __init__(self, op: Op, body: StepList, handler: StepList) -> None:
        self.op, self.blocks = op, (body, handler)

    def run(self, values: Values) -> None:
        caught = None
        streams.settle()  # An earlier failure is not this handler's to catch.
        try:
            results = self.blocks[0].run(values)
        except BaseException as error:
            caught = object_scalar(error)
        if caught is not None:
            results = self.blocks[1].run(values, [caught])
        values.update(zip(self.op.results, results, strict=True))
