"""`tf.GradientTape`."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any

from headrace.autodiff.backward import Backward
from headrace.autodiff.cotangents import dims_like, filled_like
from headrace.autodiff.indexed_slices import IndexedSlices
from headrace.autodiff.recorder import Recorder
from headrace.autodiff.steps import cotangent_type, has_cotangent, key_of
from headrace.core import trees
from headrace.core.sites import public
from headrace.tensor import shaping
from headrace.tensor.box import Tensor
from headrace.tensor.conversion import convert
from headrace.tensor.trace import current
from headrace.tensor.variable import Variable


class UnconnectedGradients(enum.Enum):
    """What the gradient is when the target does not depend on a source."""

    NONE = "none"
    ZERO = "zero"


def _flatten(structure: Any) -> tuple[list[Any], trees.Tree]:
    return trees.flatten(structure, is_leaf=lambda x: isinstance(x, Variable))


def _primal(source: Any) -> Tensor:
    """The tensor that a tape knows a source by."""
    if isinstance(source, Variable):
        return source._handle
    if not isinstance(source, Tensor):
        raise TypeError(f"A gradient's source must be a tensor or a Variable, and got {source!r}.")
    return source


class GradientTape:
    """Records ops on watched tensors and trainable Variables, to differentiate their results.

    ```python
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights * weights)
    gradient = tape.gradient(loss, weights)
    ```

    A tape gives one set of gradients, unless it is `persistent`.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._recorder = Recorder(watch_accessed_variables)
        self._is_recording = False
        self._is_spent = False

    def __enter__(self) -> GradientTape:
        if self._is_recording:
            raise ValueError("This tape is already recording, and cannot be entered again.")
        if self._is_spent:
            self._start_afresh()
        self._resume()
        return self

    def __exit__(self, *error: object) -> None:
        self._pause()

    def _resume(self) -> None:
        current.recorders = (*current.recorders, self._recorder)
        self._is_recording = True

    def _pause(self) -> None:
        current.recorders = tuple(r for r in current.recorders if r is not self._recorder)
        self._is_recording = False

    def _start_afresh(self) -> None:
        self._recorder = Recorder(self._watches_variables)
        self._is_spent = False

    @public
    def watch(self, tensor: Any) -> None:
        """Records what depends on a tensor or Variable, or on each in a structure."""
        for leaf in _flatten(tensor)[0]:
            if isinstance(leaf, Variable):
                self._recorder.watch_variable(leaf)
            elif isinstance(leaf, Tensor):
                self._recorder.watch(leaf._value)
            else:
                raise ValueError(f"A tape can watch tensors and Variables, and got {leaf!r}.")

    def watched_variables(self) -> tuple[Variable, ...]:
        """The Variables that the tape has watched."""
        return tuple(self._recorder.variables.values())

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leaves the ops of a `with` block off this tape."""
        if not self._is_recording:
            raise RuntimeError("This tape is not recording, so it cannot stop.")
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def reset(self) -> None:
        """Forgets all that was recorded and watched, and goes on recording."""
        if not self._is_recording:
            raise ValueError("Only a tape that is recording can be reset.")
        self._pause()
        self._start_afresh()
        self._resume()

    @public
    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each source, in the structure of `sources`.

        `output_gradients` weights each target's elements. A source that is only gathered from gets
        IndexedSlices, and one that the target does not depend on gets None.
        """
        wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        if target is None:
            raise TypeError("The `target` of a gradient cannot be None.")
        targets = [self._as_target(leaf) for leaf in _flatten(target)[0]]
        weights = [None] * len(targets)
        if output_gradients is not None:
            weights = trees.flatten(output_gradients, composites=False)[0]
            if len(weights) != len(targets):
                raise ValueError(
                    f"There are {len(targets)} targets and {len(weights)} `output_gradients`."
                )
        leaves, tree = _flatten(sources)
        primals = [_primal(leaf) for leaf in leaves]
        with self._one_use():
            found = self._gradients(targets, weights, primals)
        if wants_zeros:
            pairs = zip(found, primals, strict=True)
            found = [filled_like(primal, 0) if g is None else g for g, primal in pairs]
        return tree.build(found)

    def _as_target(self, target: Any) -> Tensor | None:
        if isinstance(target, Variable):
            self._recorder.saw_variable(target)
            return target._handle
        return None if target is None else convert(target)

    @contextlib.contextmanager
    def _one_use(self) -> Iterator[None]:
        if self._is_spent:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients "
                "(or jacobians). Make it with `tf.GradientTape(persistent=True)`."
            )
        if not self._persistent:
            self._pause()
        yield
        if not self._persistent:
            self._is_spent = True
            self._recorder.release()

    def _gradients(
        self, targets: Sequence[Tensor | None], weights: Sequence[Any], primals: Sequence[Tensor]
    ) -> list[Tensor | IndexedSlices | None]:
        recorder, backward = self._recorder, Backward()
        steps = recorder.steps()
        for target, weight in zip(targets, weights, strict=True):
            if target is not None and has_cotangent(target.dtype):
                if recorder.tracks(target._value):
                    backward.add(key_of(target._value), _seed(target, weight))
        keys = [key_of(primal._value) for primal in primals]
        pairs = list(zip(keys, primals, strict=True))
        backward.run(
            steps, {k for k, x in pairs if has_cotangent(x.dtype) and recorder.tracks(x._value)}
        )
        found = backward.cotangents
        return [found[key].as_gradient(primal) if key in found else None for key, primal in pairs]


def _seed(target: Tensor, weight: Any) -> Any:
    if weight is None:
        return filled_like(target, 1)
    if isinstance(weight, IndexedSlices):
        return weight
    weight = convert(weight, cotangent_type(target._type).dtype)
    if target._value.shape is None:
        return weight
    return shaping.broadcast(weight, dims_like(target))
