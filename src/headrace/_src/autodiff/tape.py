"""`tf.GradientTape`."""

from __future__ import annotations

import contextlib
import enum
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.autodiff import boundaries
from headrace._src.autodiff.backward import Backward, Memory
from headrace._src.autodiff.cotangents import dims_like, filled_like
from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.autodiff.jacobians import stacked_gradients
from headrace._src.autodiff.recorder import Recorder
from headrace._src.autodiff.steps import Key, cotangent_type, has_cotangent, key_of, steps_of
from headrace._src.autodiff.structures import leaves_of, with_leaves
from headrace._src.control.regions import active_trace
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained, public
from headrace._src.core.staging_warnings import warn
from headrace._src.ir.nodes import Region
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.wrappers import unwrapped


class UnconnectedGradients(enum.Enum):
    """What the gradient is when the target does not depend on a source."""

    NONE = "none"
    ZERO = "zero"


def _wants_zeros(unconnected: UnconnectedGradients | str) -> bool:
    return UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO


class GradientTape:
    """Records ops on watched tensors and trainable Variables, to differentiate their results.

    ```python
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights * weights)
    gradient = tape.gradient(loss, weights)
    ```

    A tape gives one set of gradients, unless it is `persistent`.
    """

    _warns_of_zeros = True  # Unless the gradients go to Headrace's own code.

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._is_recording = False
        self._region: Region | None = None  # Where it was opened, if in a trace.
        self._start_afresh()

    def __enter__(self) -> GradientTape:
        if self._is_recording:
            raise ValueError("This tape is already recording, and cannot be entered again.")
        if self._is_spent:
            self._start_afresh()
        self._region = None if current.trace is None else current.trace.region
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
        self._recorder = Recorder(self._watches_variables, self._persistent)
        self._memory = Memory()
        self._watched: set[Key] = set()  # What was given to `watch`.
        self._is_spent = False

    @public
    def watch(self, tensor: Any) -> None:
        """Records what depends on a tensor or Variable, or on each in a structure."""
        for leaf in map(unwrapped, leaves_of(tensor)):
            self._warn_if_watched_on_one_path(leaf)
            if isinstance(leaf, Variable):
                leaf._note_named()
                self._recorder.watch_variable(leaf)
                self._watched.add(key_of(leaf._handle._value))
            elif isinstance(leaf, Tensor):
                self._recorder.watch(leaf._value)
                self._watched.add(key_of(leaf._value))
            else:
                raise ValueError(f"A tape can watch tensors and Variables, and got {leaf!r}.")

    def _warn_if_watched_on_one_path(self, leaf: Any) -> None:
        unseen = self._unseen_regions()
        if not unseen or not isinstance(leaf, Tensor | Variable):
            return
        held = (leaf._handle if isinstance(leaf, Variable) else leaf)._value
        if isinstance(leaf, Variable) and self._watches_variables and leaf.trainable:
            return
        is_own = getattr(held, "region", None) in unseen or active_trace().is_literal(held)
        if not is_own and not self._recorder.tracks(held):
            warn(
                "A tape is told in a staged branch or loop to watch a value from outside it.",
                "It will watch that value on every path. Watch it beforehand, and use",
                "`tf.stop_gradient` on the paths where it is to have no gradient.",
            )

    def watched_variables(self) -> tuple[Variable, ...]:
        """The Variables that the tape has watched, in the order in which they were made."""
        read = self._recorder.variables.keys() - self._watched
        boundaries.warn_of_unsure_reads(read, self._recorder.steps())
        return tuple(sorted(self._recorder.variables.values(), key=operator.attrgetter("_serial")))

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leaves the ops of a `with` block off this tape."""
        if not self._is_recording:
            raise ValueError("This tape is not recording, so it cannot stop.")
        regions = self._unseen_regions()
        if regions:
            earlier = set(regions[-1].ops)
            yield
            self._memory.hidden.update(op for op in regions[-1].ops if op not in earlier)
            return
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def _unseen_regions(self) -> list[Region]:
        """The staged branches and loops that began under the tape, and are still being traced."""
        regions = [] if current.trace is None else current.trace.regions
        if not self._is_recording or self._region not in regions:
            return []
        return regions[regions.index(self._region) + 1 :]

    def reset(self) -> None:
        """Forgets all that was recorded and watched, and goes on recording."""
        if not self._is_recording:
            raise ValueError("Only a tape that is recording can be reset.")
        if self._unseen_regions():
            raise _opened_outside("be reset")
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
        wants_zeros = _wants_zeros(unconnected_gradients)
        targets = [self._as_target(leaf) for leaf in leaves_of(target)]
        weights = [None] * len(targets) if output_gradients is None else leaves_of(output_gradients)
        if len(weights) != len(targets):
            raise ValueError(
                f"Expected one of `output_gradients` for each of the {len(targets)} targets, "
                f"and got {len(weights)}."
            )
        primals = [self._as_source(leaf) for leaf in leaves_of(sources)]
        if current.trace is not None:
            boundaries.require_whole_lists(targets, sources)
        with self._one_use(primals, wants_zeros) as pull_back:
            found = pull_back(targets, weights)
        if wants_zeros:
            pairs = zip(found, primals, strict=True)
            found = [filled_like(primal, 0) if g is None else g for g, primal in pairs]
        return with_leaves(sources, found)

    @public
    def jacobian(
        self,
        target: TensorLike,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Each element's gradient. For each source, the shape is the target's, then its own.

        The gradients are computed together, `parallel_iterations` at a time, or 256 by default.
        """
        wants_zeros = _wants_zeros(unconnected_gradients)
        target, primals = self._as_target(target), [self._as_source(x) for x in leaves_of(sources)]
        found: list[Tensor | None] = []
        at_once = parallel_iterations if experimental_use_pfor else 1
        stacks = self._stacks(target, 0, primals, at_once, wants_zeros)
        for stack, primal in zip(stacks, primals, strict=True):
            dims = [*dims_like(target), *dims_like(primal)]
            if stack is not None:
                stack = shaping.reshape(stack, dims)
            elif wants_zeros:
                stack = shaping.zeros(dims, cotangent_type(primal._type).dtype)
            found.append(stack)
        return with_leaves(sources, found)

    @public
    def batch_jacobian(
        self,
        target: TensorLike,
        source: TensorLike,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """The Jacobian of each `target[i]` by `source[i]`, which alone it must depend on.

        It is zeros if the two are unconnected, whatever `unconnected_gradients` says.
        """
        _wants_zeros(unconnected_gradients)
        target, primal = self._as_target(target), self._as_source(source)
        outer, inner = dims_like(target), dims_like(primal)
        if len(outer) < 2 or len(inner) < 2:
            raise ValueError("The target and source of a batch Jacobian must have rank at least 2.")
        differ = "The target and the source must have the same first dimension."
        check(outer[0] == inner[0], lambda: ValueError(differ))
        (stack,) = self._stacks(
            target, 1, [primal], parallel_iterations if experimental_use_pfor else 1, True
        )
        if stack is None:
            return shaping.zeros([*outer, *inner[1:]], cotangent_type(primal._type).dtype)
        batch_first = shaping.transpose(stack, [1, 0, *range(2, 1 + len(inner))])
        return shaping.reshape(batch_first, [*outer, *inner[1:]])

    def _stacks(
        self,
        target: Tensor,
        batch_rank: int,
        primals: list[Tensor],
        at_once: int | None,
        wants_zeros: bool,
    ) -> list[Any]:
        with self._one_use(primals, wants_zeros) as pull_back:
            return stacked_gradients(
                lambda x: pull_back([target], [x]), target, batch_rank, primals, at_once
            )

    def _as_source(self, source: Any) -> Tensor:
        """The tensor that the tape knows a source by."""
        source = unwrapped(source)
        if isinstance(source, Variable):
            source._note_named()
            if self._watches_variables and source.trainable:
                # Staged code may have read it under another name.
                self._recorder.watch(source._handle._value)
            return source._handle
        if not isinstance(source, Tensor):
            raise TypeError(f"A gradient's source must be a tensor or a Variable, not {source!r}.")
        return source

    def _as_target(self, target: Any) -> Tensor:
        if target is None:
            raise TypeError("The `target` of a gradient must be tensors or Variables, not None.")
        return target._handle if isinstance(target, Variable) else convert(target)

    @contextlib.contextmanager
    def _one_use(
        self, primals: Sequence[Tensor], wants_zeros: bool
    ) -> Iterator[Callable[..., list[Any]]]:
        """Gives a function from targets and their weights to the gradients for `primals`."""
        if self._is_spent:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients "
                "(or jacobians). Make it with `tf.GradientTape(persistent=True)`."
            )
        if self._region is not None and not _is_open(self._region):
            raise StagingError(
                explained(
                    "This tape was opened in a staged function, branch or loop that has ended.",
                    "Take the gradient there, or open the tape around it.",
                )
            )
        recorder, unseen = self._recorder, self._unseen_regions()
        for variable in list(current.trace.variables.values()) if current.trace and unseen else ():
            recorder.saw_variable(variable)
        steps = recorder.steps()
        steps += [step for region in unseen for step in steps_of(region, self._memory.hidden)]
        keys = [key_of(primal._value) for primal in primals]
        sources = {
            key
            for key, x in zip(keys, primals, strict=True)
            if has_cotangent(x.dtype) and (unseen or recorder.tracks(x._value))
        }
        # What a loop's earlier iterations did is not there to be walked.
        carried: set[Key] = {value for region in unseen for value in region.parameters}

        def pull_back(targets: Sequence[Tensor], weights: Sequence[Any]) -> list[Any]:
            backward = Backward(self._memory)
            for target, weight in zip(targets, weights, strict=True):
                if has_cotangent(target.dtype):
                    backward.add(key_of(target._value), seed_of(target, weight))
            seeded = set(backward.cotangents)
            reads = []
            if current.trace is not None:
                unwatched = [x for x in primals if key_of(x._value) not in self._watched]
                boundaries.require_whole_gradients(targets, unwatched)
                boundaries.warn_of_picked_sources(targets, primals, steps)
                reads = boundaries.unrecorded_reads(targets, steps)
            backward.run([*steps, *reads], sources | carried)
            found = backward.cotangents
            if not (carried - sources).isdisjoint(found):
                raise _opened_outside("follow a value from the last iteration")
            if backward.has_conditions and self._warns_of_zeros and not wants_zeros:
                boundaries.warn_of_zeros([found[key].condition for key in keys if key in found])
            gradients = [
                found[key].as_gradient(primal)
                if key in found and (key in sources or key in seeded)
                else None
                for key, primal in zip(keys, primals, strict=True)
            ]
            if current.trace is not None and self._warns_of_zeros:
                boundaries.warn_of_unused_items(gradients, [*steps, *reads])
            return gradients

        # Of a branch or loop, all paths are traced, and some twice, but a run may take only one.
        open_regions = current.trace.regions[:-1] if current.trace else []
        is_last_use = not self._persistent and self._region not in open_regions
        if is_last_use:
            self._pause()
        yield pull_back
        if is_last_use:
            self._is_spent, self._memory = True, Memory()
            recorder.release()


def _is_open(region: Region) -> bool:
    trace = current.trace
    while trace is not None and region not in trace.regions:
        trace = trace.parent
    return trace is not None


def _opened_outside(what: str) -> StagingError:
    return StagingError(
        explained(
            f"Inside a staged branch or loop, a tape that was opened outside it cannot {what}.",
            "Open the tape inside, or use it after the end.",
        )
    )


def seed_of(target: Tensor, weight: Any) -> Any:
    if weight is None:
        return filled_like(target, 1)
    if isinstance(weight, IndexedSlices):
        return weight
    weight = convert(weight, cotangent_type(target._type).dtype)
    if target._value.shape is None:
        return weight
    return shaping.broadcast(weight, dims_like(target))
