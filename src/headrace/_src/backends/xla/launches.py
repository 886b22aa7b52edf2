"""Compiles surveyed ops for each set of shapes that they meet, and starts them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from headrace._src.backends.xla import backend, notices, residence, streams
from headrace._src.backends.xla.backend import Device
from headrace._src.backends.xla.survey import Survey
from headrace._src.backends.xla.translation import Translation
from headrace._src.core import shapes, signals
from headrace._src.core.buffers import Buffer, on_host
from headrace._src.core.errors import ResourceExhaustedError
from headrace._src.core.sites import Site, add_site
from headrace._src.ir.nodes import Function, Value
from headrace._src.ir.types import contents_of

Values = dict[Value, Any]  # Each is a NumPy array or a Buffer.

_MOST_VARIANTS = 64
_FIRST_LAUNCHES = 16  # These wait for their warnings.


class Declined(Exception):
    """The host has to run these ops this time."""


class Executable(NamedTuple):
    call: Any
    can_fail: bool
    is_unsure: bool  # Its flag may be down though the host would meet no error.


class Launcher:
    """`build(translation, extras)` gives a status and any structure of results.

    If it `donates`, the Variables that a launch writes are overwritten, so `build` must leave them
    as they were when it fails. Otherwise a launch changes nothing until it is accepted.
    """

    def __init__(
        self,
        survey: Survey,
        build: Callable[[Translation, Any], Any],
        site: Site,
        may_donate: bool = True,
        device: Device | None = None,
    ) -> None:
        self.device = device or backend.device_named(survey.device or "")
        self.refusals: dict[str, None] = {}  # Why it has declined, for `explain`.
        self.count = 0
        self.variants: dict[Any, Executable | str] = {}
        self._survey, self._build, self._site = survey, build, site
        self.inputs = [value for value in survey.inputs if value not in survey.sizes]
        self._open_inputs = [v for v in self.inputs if not shapes.is_static(v.shape)]
        self._parameters = {
            place: value in value.region.parameters[value.region.argument_count :]
            for place, value in enumerate(self.inputs)
            if isinstance(value.region, Function) and value.op is None
        }
        self.keeps_uploads = True
        self._uploaded: dict[int, tuple[Any, Any]] = {}
        # Those that are written come last.
        self._variables = sorted(survey.variables, key=survey.written.__contains__)
        self._first_written = len(self._variables) - len(survey.written)
        self._open_variables = [
            place
            for place, variable in enumerate(self._variables)
            if not shapes.is_static(contents_of(variable.type.dtype)[0].shape)
        ]
        keeps_shapes = all(place < self._first_written for place in self._open_variables)
        self.donates = may_donate and keeps_shapes

    def decline(self, reason: str) -> Declined:
        self.refusals[reason] = None
        return Declined()

    def run(
        self,
        values: Values,
        extras: Any,
        extras_key: Any,
        conclude: Callable[[Executable, Any, Any], bool],
        guard: Callable[[], Any] = contextlib.nullcontext,
    ) -> None:
        """`conclude(executable, status, results)` says whether to accept the launch. No other
        thread, and no signal's handler, sees the Variables until it returns. `guard` makes a block
        around the two."""
        handles = [values[variable].item() for variable in self._variables]
        if None in handles:
            raise Declined
        residents = list(map(residence.resident_of, handles))
        if self._survey.written and len(set(residents)) < len(residents):
            raise self.decline("it has one Variable under two names")
        device, stream = self.device, streams.current.stream
        sizes = [on_host(values[size]) for size in self._survey.sizes]
        try:
            inputs = self._arguments(values)
            while True:
                residence.borrow_all(handles, residents, device)
                key = (
                    extras_key,
                    backend.switches(),
                    *[size.tobytes() for size in sizes],
                    *[values[value].shape for value in self._open_inputs],
                    *[residents[place].array.shape for place in self._open_variables],
                )
                executable = self.variants.get(key) or self._compile(
                    key, sizes, inputs, residents, extras
                )
                if isinstance(executable, str):
                    raise self.decline(executable)
                # A handler could otherwise find the Variables donated, and not yet replaced.
                quiet = signals.Postponed() if self._survey.written else contextlib.nullcontext()
                with quiet, stream.lock, device.lock, guard():
                    if all(resident.is_lent_to(device) for resident in residents):
                        self._launch(executable, inputs, residents, extras, conclude)
                        break
        except jax.errors.JaxRuntimeError as error:
            if not str(error).startswith("RESOURCE_EXHAUSTED"):
                raise
            lack = ResourceExhaustedError(f"Out of memory on {device.name}. {error}")
            raise add_site(lack, self._site) from None
        notices.tell(waits=bool(self._survey.notices) and self.count <= _FIRST_LAUNCHES)

    def _launch(
        self, executable: Executable, inputs: Any, residents: Any, extras: Any, conclude: Any
    ) -> None:
        stream = streams.current.stream
        stream.raise_unseen()
        read, written = residents[: self._first_written], residents[self._first_written :]
        before = [each.donation() if self.donates else each.array for each in written]
        flag = stream.flag_on(self.device)
        with backend.wide_types():
            status, results, after, noticed = executable.call(
                flag, inputs, [each.array for each in read], before, extras
            )
        self.count += 1
        if noticed is not None:
            notices.expect(list(self._survey.notices), noticed)
        is_accepted = False
        try:
            is_accepted = conclude(executable, status, results)
        finally:
            if is_accepted or self.donates:
                verdict = stream.latest
                for resident, array in zip(written, after, strict=True):
                    resident.replace(array, verdict)

    def _arguments(self, values: Values) -> list[Any]:
        arrays = [self.admitted(values[value]) for value in self.inputs]
        # A tensor that comes again is uploaded no more, unless another library may be changing it.
        for place, is_capture in self._parameters.items() if self.keeps_uploads else ():
            array = arrays[place]
            if type(array) is np.ndarray and (is_capture or array.base is None):
                known, uploaded = self._uploaded.get(place, (None, None))
                if known is not array:
                    self._uploaded[place] = array, None
                    continue
                arrays[place] = self.device.upload(array) if uploaded is None else uploaded
                self._uploaded[place] = array, arrays[place]
        return arrays

    def admitted(self, value: Any) -> Any:
        """A launch takes the host's arrays and its own device's, but not another's."""
        if type(value) is not Buffer:
            return value
        array = self.array_of(value)
        return array if value.device is self.device else self.device.upload(array)

    def array_of(self, value: Any) -> Any:
        """This launch's flag covers the earlier ones of its own thread, but no others."""
        if type(value) is not Buffer:
            return value
        verdict = value.verdict
        if verdict is not None and (
            verdict.failure or verdict.stream is not streams.current.stream
        ):
            verdict.require()
        return value.array

    def _compile(
        self, key: Any, sizes: Sequence[np.ndarray], inputs: Any, residents: Any, extras: Any
    ) -> Executable | str:
        """The executable, or why there is none."""
        if len(self.variants) >= _MOST_VARIANTS:
            return f"it has already been compiled for {_MOST_VARIANTS} sets of shapes"
        survey, device, first = self._survey, self.device, self._first_written
        facts: list[bool] = []

        def headrace(flag: Any, inputs: Any, read: Any, written: Any, extras: Any) -> Any:
            values = dict(zip([*self.inputs, *survey.sizes], [*inputs, *sizes], strict=True))
            values |= {v: x[0] for v, x in values.items() if v in survey.apart and not v.shape}
            cells = dict(zip(self._variables, [*read, *written], strict=True))
            translation = Translation(survey, values, cells, flag, device)
            status, results = self._build(translation, extras)
            facts[:] = translation.can_fail, translation.is_unsure
            after = [translation.cells[each] for each in self._variables[first:]]
            return status, results, after, translation.noticed()

        variables = [jax.ShapeDtypeStruct(x.array.shape, x.array.dtype) for x in residents]
        arguments = device.true, inputs, variables[:first], variables[first:], extras
        executable: Executable | str
        try:
            with backend.translating():
                apart = [value in survey.apart for value in self.inputs]
                lowered = device.jit(headrace, (3,) * self.donates, apart).lower(*arguments)
                executable = Executable(lowered.compile(device.compiler_options()), *facts)
        except Exception as error:
            # Such as shapes that do not fit, for which the host has the right error.
            executable = (str(error) or repr(error)).splitlines()[0]
        self.variants[key] = executable
        return executable
