"""A loop, of which a device runs as many steps a launch as it can, and the host the rest."""

from __future__ import annotations

import collections
import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._src.backends.xla import streams
from headrace._src.backends.xla.backend import download
from headrace._src.backends.xla.chunks import Feeder
from headrace._src.backends.xla.launches import Declined, Executable, Launcher, Values
from headrace._src.backends.xla.purity import effect_of
from headrace._src.backends.xla.steps import StepList
from headrace._src.backends.xla.survey import Survey
from headrace._src.backends.xla.translation import Translation
from headrace._src.core import signals
from headrace._src.core.buffers import Buffer, on_host
from headrace._src.ir.nodes import Op, Value
from headrace._src.runtime import pushback
from headrace._src.runtime.pushback import Chunk

# Between launches, signals are handled and other threads get at the Variables.
_LAUNCH_SECONDS, _FIRST_LIMIT, _GROWTH = 0.1, 16, 16
_LONGEST_PAUSE = 1024


class _Progress:
    """Where one run of a loop is: between two steps, with its condition already tested."""

    def __init__(self, carried: list[Any], goes_on: bool) -> None:
        self.carried, self.goes_on = carried, goes_on
        self.launched_steps = 0
        self.feeders: list[Feeder] = []


class Loop:
    """The host takes a step, through `blocks`, whenever `whole` cannot: at a failure, at an exit,
    at the end of the data, and at an element of another shape."""

    def __init__(
        self, op: Op, condition: StepList, body: StepList, whole: WholeLoop | None
    ) -> None:
        self.op, self.blocks, self.whole = op, (condition, body), whole

    def run(self, values: Values) -> None:
        condition, body = self.blocks

        def tested(carried: list[Any]) -> _Progress:
            return _Progress(carried, bool(on_host(condition.run(values, carried)[0])))

        progress = tested([values[value] for value in self.op.operands])
        whole = (
            self.whole if progress.goes_on and self.whole and self.whole.accepts(values) else None
        )
        pause = 0
        while progress.goes_on:
            if whole is not None:
                whole.run(values, progress)
                # Where the device keeps getting nowhere, it is asked less and less often.
                pause = 0 if progress.launched_steps else min(2 * pause + 1, _LONGEST_PAUSE)
            for _ in range(max(pause, 1)):
                if progress.goes_on:
                    progress = tested(body.run(values, progress.carried))
        values.update(zip(self.op.results, progress.carried, strict=True))


class WholeLoop:
    """A loop as one computation, which stops at a limit or before a step that it cannot take."""

    def __init__(self, op: Op, survey: Survey) -> None:
        self.op, self.survey = op, survey
        self.iterators = collections.Counter(pull.operands[0] for pull in survey.pulls)
        self._fields: dict[Value, set[int]] = {iterator: set() for iterator in self.iterators}
        for pull in survey.pulls:
            used = (field for field, value in enumerate(pull.results[1:]) if value in survey.used)
            self._fields[pull.operands[0]].update(used)
        # Undoing a failed step is free where the step rewrites its state anyway. Where it changes
        # only a few rows, the launch keeps its Variables, and is repeated up to that step.
        self.launcher = Launcher(survey, self._build, op.site, not survey.updates_in_place)
        self._undoes_steps = self.launcher.donates
        self._limit = _FIRST_LIMIT

    def _build(self, translation: Translation, extras: Any) -> Any:
        carried, columns, numbers = extras
        iterators = list(self.iterators)
        limit, *starts = numbers
        translation.columns = dict(zip(iterators, columns, strict=True))
        translation.cells.update(zip(iterators, starts, strict=True))
        cells = [*iterators, *self.survey.written, *self.survey.notices]

        def may_step(counted: Any) -> Any:
            count, (goes_on, _, state) = counted
            return goes_on & state[0] & (count < limit)

        def step(counted: Any) -> Any:
            count, before = counted
            after = translation.step(
                self.op, cells, (*before[:2], [np.array(True), *before[2][1:]])
            )
            ok = after[2][0]
            if self._undoes_steps and translation.can_fail:
                kept = jax.tree.map(functools.partial(jnp.where, ok), after[1:], before[1:])
                after = after[0], kept[0], [ok, *kept[1][1:]]
            return count + ok, after

        first = jnp.asarray(True), carried, translation.state(cells)
        count, (goes_on, carried, state) = lax.while_loop(may_step, step, (np.int64(0), first))
        translation.set_state(cells, state)
        status = [state[0], goes_on, count, *state[1 : 1 + len(iterators)]]
        return jnp.stack([jnp.asarray(x, np.int64) for x in status]), carried

    def accepts(self, values: Values) -> bool:
        """Whether its pipelines may run ahead of it."""
        handles = [values[iterator].item() for iterator in self.iterators]
        if None in handles:
            return False
        reasons = [f"its pipeline {effect}" for effect in map(effect_of, handles) if effect]
        if len({handle.address for handle in handles}) < len(handles):
            reasons.append("it has one iterator under two names")
        self.launcher.refusals.update(dict.fromkeys(reasons))
        return not reasons

    def run(self, values: Values, progress: _Progress) -> None:
        """Returns when the loop has ended, or its next step is for the host."""
        streams.settle()
        with contextlib.suppress(Declined), contextlib.ExitStack() as feeding:
            feeders = progress.feeders = []
            for iterator, fields in self._fields.items():
                send = functools.partial(self._uploaded, fields=fields)
                feeder = Feeder(values[iterator].item(), send)
                feeders.append(feeding.enter_context(contextlib.closing(feeder)))
            while progress.goes_on:
                chunks: list[Any] = list(map(Feeder.chunk, feeders, self.iterators.values()))
                if any(chunk is None for chunk in chunks):
                    return
                if not self._advance(values, progress, chunks):
                    return

    def _advance(self, values: Values, progress: _Progress, chunks: list[Chunk]) -> bool:
        """Takes the steps that it can, and says whether all of them went well."""
        launches, began = len(self.launcher.variants), time.monotonic()
        ok, count = self._launch(values, progress, chunks, self._limit)
        if ok and len(self.launcher.variants) == launches:
            pace = int(count * _LAUNCH_SECONDS / max(time.monotonic() - began, 1e-6))
            if count == self._limit or pace < count:
                self._limit = max(1, min(pace, _GROWTH * count))
        repeats = not ok and not self._undoes_steps
        while repeats and count:
            is_clean, count = self._launch(values, progress, chunks, count)
            repeats = not is_clean
        return ok

    def _launch(
        self, values: Values, progress: _Progress, chunks: list[Chunk], limit: int
    ) -> tuple[bool, int]:
        columns = list(map(self._uploaded, chunks, self._fields.values()))
        starts = [chunk.start for chunk in chunks]
        fed = (len(c) // pulls for c, pulls in zip(chunks, self.iterators.values(), strict=True))
        numbers = np.array([min([limit, *fed]), *starts], np.int64)
        carried = list(map(self.launcher.admitted, progress.carried))
        key = tuple(x.shape for x in (*carried, *(x for each in columns for x in each.values())))
        outcome: list[Any] = []

        @contextlib.contextmanager
        def holding_chunks() -> Iterator[None]:
            with signals.Postponed(), pushback.moving if chunks else contextlib.nullcontext():
                if [chunk.start for chunk in chunks] != starts:
                    raise Declined  # Another reader has taken some of these elements.
                yield

        def conclude(executable: Executable, status: Any, results: list[Any]) -> bool:
            for feeder in progress.feeders:
                feeder.has_launched.set()
            ok, goes_on, count, *places = download(status).tolist()
            outcome.extend([bool(ok), count])
            if not ok and not self._undoes_steps:
                return False
            progress.carried = [Buffer(self.launcher.device, array) for array in results]
            progress.goes_on = bool(goes_on or not ok)
            progress.launched_steps += count
            for chunk, place in zip(chunks, places, strict=True):
                chunk.start = place
            return True

        self.launcher.run(values, (carried, columns, numbers), key, conclude, holding_chunks)
        return outcome[0], outcome[1]

    def _uploaded(self, chunk: Chunk, fields: set[int]) -> dict[int, Any]:
        device = self.launcher.device
        if device.shares_host_memory:  # Columns are aligned, so a launch reads them in place.
            return {field: chunk.columns[field] for field in sorted(fields)}
        for field in fields:
            if (device, field) not in chunk.copies:
                chunk.copies[device, field] = device.upload(chunk.columns[field])
        return {field: chunk.copies[device, field] for field in sorted(fields)}
