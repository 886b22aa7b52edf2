"""What stands in for a model's `train_function`, `test_function` or `predict_function`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.tensorflow.trainer import concat

from headrace._src.core import shapes
from headrace._src.core.sites import NOWHERE, user_site
from headrace._src.data.engine.structure import Structure
from headrace._src.function import placement
from headrace._src.function.arguments import Arguments
from headrace._src.keras.fitting.loops import Batch, Feed, Loop, Progress
from headrace._src.keras.fitting.steps import Types, trace_step

# A call lasts about this long, and then the progress bar moves and a request to stop is seen.
_SECONDS_PER_CALL = 0.05
_MOST_STEPS_PER_CALL = 1_000_000
_MOST_EXACT_LOOPS = 64


class Request:
    """What Keras is handed in place of an iterator, or of a batch. Calling it gives the outputs."""

    def __init__(self, outputs: Callable[[], Any]) -> None:
        self.outputs = outputs

    def __next__(self) -> Request:
        return self


class Runner:
    """Takes steps in a compiled loop. What is not a `Request` goes to Keras's own function."""

    def __init__(
        self, model: Any, step: Callable[[Any], Any], plain: Callable[..., Any], predicts: bool
    ) -> None:
        self._model, self._step, self._plain, self._predicts = model, step, plain, predicts
        self._loops: dict[Structure, list[Loop]] = {}
        # The loop that last served batches of a structure, by whether they were all of one size.
        self._latest: dict[tuple[Structure, bool], Loop] = {}
        self._needs_exact_shapes = False
        self._lock = threading.RLock()
        self._seconds_per_step = _SECONDS_PER_CALL
        self.site = NOWHERE  # The line that errors of the compiled code quote.
        self.outputs: Any = None  # The logs that Keras was last given.

    def __call__(self, data: Any) -> Any:
        request = data[0] if self._predicts and type(data) is list and data else data
        outputs = request.outputs() if isinstance(request, Request) else self._plain(data)
        self.outputs = None if self._predicts else outputs
        return outputs

    def __getattr__(self, name: str) -> Any:
        """Keras's function for predictions is a `tf.function`, and programs use it as one."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._plain, name)

    @property
    def steps_per_call(self) -> int:
        return max(1, min(int(_SECONDS_PER_CALL / self._seconds_per_step), _MOST_STEPS_PER_CALL))

    def run(self, feed: Feed, span: int, most: int, are_even: bool) -> Progress:
        """Takes whole spans of steps, up to `most` steps, unless the data ends.

        Batches that `are_even` are expected to have one size.
        """
        started, steps, outputs = time.perf_counter(), 0, []
        # Predictions of different shapes can be joined only by Keras, so it gets them apart.
        most = span if self._predicts and span > 1 else most
        loop = self._latest.get((feed.structure, are_even))
        while steps < most and not (self._predicts and steps >= span):
            if loop is None:
                batch = feed.peek()
                if batch is None:
                    break
                with self._lock:
                    loop, progress = self._loop_for(feed, batch, are_even)
            else:
                wanted = 1 if self._predicts and not loop.joins else most - steps
                progress = loop.run(feed, wanted)
                if progress.steps < wanted:
                    loop, most = None, most if feed.is_holding() else 0
            if progress.steps:
                steps += progress.steps
                outputs.append(progress.outputs)
        if steps:
            self._seconds_per_step = max(time.perf_counter() - started, 1e-6) / steps
        if self._predicts and len(outputs) > 1:
            return Progress(steps, tree.map_structure(lambda *parts: concat(parts), *outputs))
        return Progress(steps, outputs[-1] if outputs else None)

    def _loop_for(self, feed: Feed, batch: Batch, are_even: bool) -> tuple[Loop, Progress]:
        """A loop that takes `batch`, and the step that making it took, if any."""
        structure, progress = feed.structure, Progress(0, None)
        exact = tuple(tensor._type for tensor in batch)
        known = self._loops.setdefault(structure, [])
        stays_exact = self._needs_exact_shapes and len(known) < _MOST_EXACT_LOOPS
        wanted = exact if are_even or stays_exact else _with_any_batch_size(exact, structure.types)
        loop = _first_for(known, wanted)
        if loop is None:
            self.site = user_site()
            for other in () if stays_exact else known:
                wanted = _joined(wanted, other.types)
            is_built = all(layer.built for layer in self._model._flatten_layers())
            try:
                step = trace_step(self._step, structure, wanted, wanted if is_built else exact)
            except Exception:
                if wanted == exact:
                    raise
                step = None  # The model may need to know a dimension, as a stateful RNN does.
            if step is None and (loop := _first_for(known, exact)) is None:
                step = trace_step(self._step, structure, exact, exact)
            if step is not None:
                if step.first is not None:
                    progress = Progress(1, step.first.call(Arguments(feed.pull()[1])))
                if not self._needs_exact_shapes and placement.needs_exact_shapes(
                    step.steady.function, [type_.shape for type_ in exact]
                ):
                    self._needs_exact_shapes = True
                    step = trace_step(self._step, structure, exact, exact)
                known.append(loop := Loop(step.steady, self._predicts, exact))
        assert loop is not None
        self._latest[structure, are_even] = loop
        return loop, progress


def _first_for(loops: list[Loop], types: Types) -> Loop | None:
    fitting = (x for x in loops if all(a.accepts(b) for a, b in zip(x.types, types, strict=True)))
    return next(fitting, None)


def _with_any_batch_size(exact: Types, declared: Types) -> Types:
    """So that a short last batch needs no other code. All else stays static, which is faster."""
    return tuple(
        found.with_shape((*spec.dims[:1], *found.dims[1:]))
        for found, spec in zip(exact, declared, strict=True)
    )


def _joined(first: Types, second: Types) -> Types:
    pairs = zip(first, second, strict=True)
    return tuple(a.with_shape(shapes.join(a.shape, b.shape)) for a, b in pairs)
