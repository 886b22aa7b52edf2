"""Compiles surveyed ops for each set of shapes that they meet, and runs them.

A launch is a transaction: it changes no buffer, and its Variables get their new values only once it
is known to have gone well. So an error, an interrupt or a lack of memory loses nothing.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace._src.backends.xla import backend, residence
from headrace._src.backends.xla.backend import download
from headrace._src.backends.xla.survey import Survey
from headrace._src.backends.xla.translation import Translation
from headrace._src.core import shapes
from headrace._src.core.errors import ResourceExhaustedError
from headrace._src.core.sites import Site, add_site
from headrace._src.ir.nodes import Function, Value
from headrace._src.ir.types import contents_of
from headrace._src.runtime import pushback

Values = dict[Value, Any]  # Each is a NumPy array or a jax one.
Assignment = tuple[Any, str, Any]  # The arguments of `setattr`.

_MOST_VARIANTS = 64
# Else the rounding to a half type between two ops may be left out.
_OPTIONS: dict[str, Any] = {"xla_allow_excess_precision": False}


class Declined(Exception):
    """The host has to run these ops this time."""


class Launcher:
    """`build(translation, extras)` gives a list of integers, the first of which says whether all
    went well, and any structure of results."""

    def __init__(
        self, survey: Survey, build: Callable[[Translation, Any], Any], site: Site
    ) -> None:
        assert survey.device is not None
        self.device = backend.device_named(survey.device)
        self.refusals: dict[str, None] = {}  # Why it has declined, for `explain`.
        self.count = 0
        self._survey, self._build, self._site = survey, build, site
        self._inputs = [value for value in survey.inputs if value not in survey.sizes]
        self._open_inputs = [v for v in self._inputs if not shapes.is_static(v.shape)]
        self._captures = [place for place, value in enumerate(self._inputs) if _is_capture(value)]
        self._uploaded: dict[int, tuple[Any, Any]] = {}
        variables = list(survey.variables)
        self._written = [variables.index(variable) for variable in survey.written]
        self._open_variables = [
            place
            for place, variable in enumerate(variables)
            if not shapes.is_static(contents_of(variable.type.dtype)[0].shape)
        ]
        self._variants: dict[Any, Any] = {}

    @property
    def variant_count(self) -> int:
        return len(self._variants)

    def _decline(self, reason: str) -> Declined:
        self.refusals[reason] = None
        return Declined()

    def run(
        self,
        values: Values,
        extras: Any,
        extras_key: Any,
        conclude: Callable[[list[int], Any], list[Assignment] | None],
    ) -> None:
        """`conclude(status, results)` gives None to discard the launch. Else it gives what is to
        change at the same instant as the Variables."""
        handles = [values[variable].item() for variable in self._survey.variables]
        if None in handles:
            raise Declined
        residents = list(map(residence.resident_of, handles))
        if self._written and len(set(residents)) < len(residents):
            raise self._decline("it has one Variable under two names")
        device = self.device
        while True:
            try:
                residence.borrow_all(handles, residents, device)
                with device.lock:
                    if all(resident.is_lent_to(device) for resident in residents):
                        self._launch(values, residents, extras, extras_key, conclude)
                        for place in self._written:
                            residents[place].catch_up(handles[place], device)
                        return
            except jax.errors.JaxRuntimeError as error:
                if not str(error).startswith("RESOURCE_EXHAUSTED"):
                    raise
                lack = ResourceExhaustedError(f"Out of memory on {device.name}. {error}")
                raise add_site(lack, self._site) from None

    def _launch(
        self, values: Values, residents: Sequence[Any], extras: Any, extras_key: Any, conclude: Any
    ) -> None:
        arguments = self._arguments(values), [resident.array for resident in residents], extras
        sizes = [download(values[size]) for size in self._survey.sizes]
        key = (
            extras_key,
            *[size.tobytes() for size in sizes],
            *[values[value].shape for value in self._open_inputs],
            *[residents[place].array.shape for place in self._open_variables],
        )
        compiled = self._variants.get(key) or self._compile(key, sizes, arguments)
        if type(compiled) is str:
            raise self._decline(compiled)
        with backend.wide_types():
            status, results, written = compiled(*arguments)
        self.count += 1
        status = np.asarray(status).tolist()
        with pushback.moving:
            changes = conclude(status, results)
            if changes is not None:
                for place, array in zip(self._written, written, strict=True):
                    changes += residents[place].replacing(array)
                # No bytecode runs in here, so no signal's handler can see half of it done.
                collections.deque(itertools.starmap(setattr, changes), maxlen=0)

    def _arguments(self, values: Values) -> list[Any]:
        arrays = [self.admitted(values[value]) for value in self._inputs]
        for place in self._captures:
            known = self._uploaded.get(place)
            if known is None or known[0] is not arrays[place]:
                known = self._uploaded[place] = arrays[place], self.device.upload(arrays[place])
            arrays[place] = known[1]
        return arrays

    def admitted(self, array: Any) -> Any:
        """A launch takes the host's arrays and its own device's, but not another's."""
        if type(array) is np.ndarray or array.sharding == self.device.sharding:
            return array
        return self.device.upload(array)

    def _compile(self, key: Any, sizes: Sequence[np.ndarray], arguments: Any) -> Any:
        """The executable, or why there is none."""
        survey, sharding = self._survey, self.device.sharding
        if len(self._variants) >= _MOST_VARIANTS:
            return f"it has already been compiled for {_MOST_VARIANTS} sets of shapes"

        def headrace(inputs: Any, variables: Any, extras: Any) -> Any:
            values = dict(zip([*self._inputs, *survey.sizes], [*inputs, *sizes], strict=True))
            cells = dict(zip(survey.variables, variables, strict=True))
            translation = Translation(survey, values, cells)
            status, results = self._build(translation, extras)
            written = [translation.cells[variable] for variable in survey.written]
            return jnp.stack([jnp.asarray(x, np.int64) for x in status]), results, written

        compiled: Any
        try:
            with backend.translating():
                jitted = jax.jit(headrace, in_shardings=sharding, out_shardings=sharding)
                compiled = jitted.lower(*arguments).compile(_OPTIONS)
        except Exception as error:
            # Such as shapes that do not fit, for which the host has the right error.
            compiled = (str(error) or repr(error)).splitlines()[0]
        self._variants[key] = compiled
        return compiled


def _is_capture(value: Value) -> bool:
    """A captured tensor never changes, so it is uploaded once."""
    region = value.region
    return isinstance(region, Function) and value in region.parameters[region.argument_count :]
