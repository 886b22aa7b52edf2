"""Notes in a trace that say which of its ops make up one call of a larger op.

Some ops are compositions of primitives that mean nothing outside Headrace, such as the steps of
a hash table's search. A SavedModel needs the call itself, and finds it in the note. A note has no
results and no effects, so nothing else depends on it, and the passes drop it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from headrace._src.core import trees
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.prims.markers import Note
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.trace import Trace, current

_F = TypeVar("_F", bound=Callable[..., Any])


class NotedCall(NamedTuple):
    """The note's operands are the leaves of the arguments at `places`, and then the results."""

    name: str
    tree: trees.Tree
    leaves: list[Any]
    places: list[int]

    def arguments(self, operands: Sequence[Any], constant: Callable[[Tensor], Any]) -> Any:
        """The call's `args` and `kwargs`, with `operands` and `constant`s for their tensors."""
        leaves = [constant(x) if isinstance(x, Tensor) else x for x in self.leaves]
        for place, operand in zip(self.places, operands, strict=False):
            leaves[place] = operand
        return self.tree.build(leaves)


def _leaves(structure: Any) -> tuple[list[Any], trees.Tree]:
    return trees.flatten(structure, is_leaf=lambda x: isinstance(x, Operand))


def _add_notes(trace: Trace, start: int, name: str, arguments: Any, result: Any) -> None:
    leaves, tree = _leaves(arguments)
    results = [trace.known_value(x._value) for x in _leaves(result)[0] if isinstance(x, Tensor)]
    operands: dict[int, Value] = {}
    for place, leaf in enumerate(leaves):
        value = trace.known_value(leaf._value) if isinstance(leaf, Tensor) else None
        if value is not None:
            operands[place], leaves[place] = value, None
        elif isinstance(leaf, Tensor) and not isinstance(leaf._value, Value):
            leaves[place] = leaf.__copy__()
        elif isinstance(leaf, Operand):
            return  # A Variable, or a tensor of an outer function that the call did not use.
    made = [value for value in results if value is not None]
    if len(made) == len(results):
        call, site = Opaque(NotedCall(name, tree, leaves, list(operands))), trace.where()
        trace.region.ops.insert(start, Op(Note, [], {"call": call, "closes": False}, site))
        trace.region.add(Note, [*operands.values(), *made], {"call": call, "closes": True}, site)


def noted(name: str) -> Callable[[_F], _F]:
    """Leaves a note of each traced call. `saved_model/writing/` has a rule of that `name`."""

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            trace = current.trace
            if trace is None:
                return function(*args, **kwargs)
            start = len(trace.region.ops)
            result = function(*args, **kwargs)
            if len(trace.region.ops) > start:
                _add_notes(trace, start, name, (args, kwargs), result)
            return result

        return cast(_F, call)

    return decorate
