"""Public ops that depend on a rank or an axis that only running the program would tell.

Compositions need both while tracing. Without them, the op becomes a host call of its eager form.
The types of its results are found by tracing it aside, at each of the likely ranks.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.autodiff.callbacks import call_python
from headrace._src.core import shapes, trees
from headrace._src.core.errors import OpError, UnknownRankError
from headrace._src.ir.nodes import Effect, Value
from headrace._src.ir.types import TensorType
from headrace._src.tensor.box import Operand, Tensor, staged
from headrace._src.tensor.conversion import from_array
from headrace._src.tensor.notes import noted
from headrace._src.tensor.trace import Trace, current

_LIKELY_RANKS = range(6)
_OPS = (
    "headrace._src.ops.",
    "headrace._src.tensor.operators",
    "headrace._src.keras.fallback.losses.",
    "headrace._src.keras.fallback.metrics.",
)


class _State(threading.local):
    is_probing = False


_state = _State()


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Within it, an op that needs a rank raises, and makes no host call."""
    _state.is_probing = True
    try:
        yield
    finally:
        _state.is_probing = False


class _Slice(NamedTuple):
    """A slice as a structure, so that tensors in its bounds are found."""

    start: Any
    stop: Any
    step: Any


class Call:
    """A call of an op, with the tensors among its arguments set apart."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.function = function
        arguments = _replaced((args, kwargs), slice, lambda s: _Slice(s.start, s.stop, s.step))
        self.leaves, self._tree = trees.flatten(arguments, is_leaf=_is_operand)
        self._places = [place for place, leaf in enumerate(self.leaves) if _is_operand(leaf)]

    def take_tensors(self) -> list[Tensor]:
        """Reads them, and lets go of them: a host call outlives its trace."""
        tensors = [self.leaves[place]._as_tensor() for place in self._places]
        for place in self._places:
            self.leaves[place] = None
        return tensors

    def arguments(self, tensors: Sequence[Any]) -> Any:
        leaves = list(self.leaves)
        for place, tensor in zip(self._places, tensors, strict=True):
            leaves[place] = tensor
        return _replaced(self._tree.build(leaves), _Slice, lambda s: slice(*s))

    def run(self, tensors: Sequence[Any]) -> tuple[list[Any], trees.Tree]:
        args, kwargs = self.arguments(tensors)
        return trees.flatten(self.function(*args, **kwargs))


def _is_operand(value: Any) -> bool:
    return isinstance(value, Operand)


def _replaced(structure: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    leaves, tree = trees.flatten(structure, False, lambda node: type(node) is kind)
    return tree.build(replace(leaf) if type(leaf) is kind else leaf for leaf in leaves)


class _Outcome(NamedTuple):
    """The structure of an op's result, and the type of each leaf that is not None."""

    tree: trees.Tree
    types: list[TensorType | None]


def _may_be_axes(x: Tensor) -> bool:
    """Whether a tensor could be a staged axis, shape or list of axes."""
    shape = x._value.shape
    is_short = shape in ((), (None,)) or (len(shape) == 1 and shape[0] <= shapes.MAX_RANK)
    return is_short and x._dtype.is_integer and isinstance(x._value, Value)


def _stand_in(trace: Trace, x: Tensor, rank: int, invents_axes: bool) -> Tensor:
    shape = x._value.shape
    if invents_axes and shape is not None and _may_be_axes(x):
        axes = np.arange(rank if None in shape else math.prod(shape), dtype=x._dtype.numpy)
        return from_array(axes if shape else axes.reshape(()), x._dtype)
    dims = (None,) * rank if shape is None else shape
    if invents_axes and (not x._dtype.is_integer or len(dims) > 1):
        dims = (None,) * len(dims)  # They need not fit the axis that was invented.
    if invents_axes and x._dtype.is_integer and dims[-1:] == (None,):
        dims = (*dims[:-1], 1)  # The length of index tuples sets a rank too.
    return x if dims == shape else staged(trace.function.add_parameter(TensorType(x._dtype, dims)))


def _probe(call: Call, tensors: list[Tensor], ranks: list[int], invents_axes: bool) -> _Outcome:
    with Trace("probe").active() as trace:
        pairs = zip(tensors, ranks, strict=True)
        results, tree = call.run([_stand_in(trace, x, rank, invents_axes) for x, rank in pairs])
    has_state = any(op.primitive.effects & Effect.WRITES for op in trace.function.ops)
    if has_state or not all(x is None or isinstance(x, Tensor) for x in results):
        raise ValueError("The host cannot make this call in the compiled function's place.")
    # An invented axis or count says nothing of shapes, nor of how long a list would be.
    if invents_axes and tree.kind is list:
        raise ValueError("The number of results is unknown.")
    return _Outcome(tree, [None if x is None else x._type for x in results])


def rank_choices(known: Sequence[shapes.Shape | None]) -> Iterator[list[int]]:
    """A rank for each tensor. Beyond the first, those of unknown rank share one."""
    unknown = [place for place, x in enumerate(known) if x is None]
    for first, others in itertools.product(_LIKELY_RANKS, repeat=2):
        if len(unknown) > 1 or first == others:
            yield [first if [place] == unknown[:1] else others for place in range(len(known))]


def _find_outcome(call: Call, tensors: list[Tensor]) -> _Outcome | None:
    """What the results have in common at every rank that the op accepts."""
    knows_shapes = sum(x._value.shape is None for x in tensors) <= 2
    found: list[_Outcome] = []
    for invents_axes in (False, True):
        for ranks in rank_choices([x._value.shape for x in tensors]):
            try:
                found.append(_probe(call, tensors, ranks, invents_axes))
            except UnknownRankError:
                knows_shapes = False
            except (OpError, ValueError, TypeError, IndexError):
                pass  # The op does not take these ranks.
        if found:
            break
        knows_shapes = False
    if not found or any(outcome.tree != found[0].tree for outcome in found):
        return None
    types: list[TensorType | None] = []
    for seen in zip(*(outcome.types for outcome in found), strict=True):
        if seen[0] is None:
            types.append(None)
        else:
            shape = functools.reduce(shapes.join, [type_.shape for type_ in seen])
            types.append(TensorType(seen[0].dtype, shape if knows_shapes else None))
    return _Outcome(found[0].tree, types)


def _is_users_code(leaf: Any) -> bool:
    return callable(leaf) and not (isinstance(leaf, type) or getattr(leaf, "_is_plain_op", False))


def at_any_rank(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the part of an op that has no effects, on the host if it needs an unknown rank."""
    try:
        return function(*args)
    except UnknownRankError as error:
        return on_host(function, args, {}, error)


def on_host(function: Callable[..., Any], args: Any, kwargs: Any, error: UnknownRankError) -> Any:
    """Records the call that raised `error` as a host call, or else raises `error` again."""
    if current.trace is None or _state.is_probing or not function.__module__.startswith(_OPS):
        raise error
    call = Call(function, args, kwargs)
    if any(map(_is_users_code, call.leaves)):
        raise error  # The user's own code must be traced once only.
    tensors = call.take_tensors()
    with probing():
        outcome = _find_outcome(call, tensors)
    if outcome is None:
        raise error
    types = [type_ for type_ in outcome.types if type_ is not None]
    are_weak = [x._is_weak for x in tensors]

    def run_eagerly(*given: Tensor) -> list[Tensor]:
        values = [x._value.item() if weak else x for x, weak in zip(given, are_weak, strict=True)]
        return [x for x in call.run(values)[0] if x is not None]

    run_eagerly.__name__ = function.__name__
    noting = noted("at_any_rank")(lambda _, tensors: call_python(run_eagerly, tensors, types))
    results = iter(noting(call, tensors))
    return outcome.tree.build(None if type_ is None else next(results) for type_ in outcome.types)
