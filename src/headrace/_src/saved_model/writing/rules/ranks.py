"""The rule for an op that needs a rank or an axis which only running the program will tell.

Headrace calls Python for it. A graph cannot, so it has the op once for each likely rank.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import OpError
from headrace._src.ir.types import TensorType
from headrace._src.ops import reductions, shapes, unknown_rank
from headrace._src.saved_model.writing.graph import CannotExportError, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.translation import RefusedError, Translation
from headrace._src.tensor.binding import value_of
from headrace._src.tensor.box import staged
from headrace._src.tensor.conversion import from_array
from headrace._src.tensor.trace import Trace

_REDUCTIONS = {
    inspect.unwrap(getattr(reductions, f"reduce_{name.lower()}")): name
    for name in "Sum Prod Mean Max Min All Any".split()
}


def _reduce(
    g: Translation, op: str, input_tensor: Any, axis: Any = None, keepdims: Any = False,
    name: Any = None,
) -> Output:  # fmt: skip
    axes = g("Range", 0, g("Rank", input_tensor), 1) if axis is None else axis
    return g(op, input_tensor, axes, keep_dims=bool(keepdims))


def _squeeze(g: Translation, input: Output, axis: Any = None, name: Any = None) -> Output:
    axes = axis.known if isinstance(axis, Output) else axis
    return g("Squeeze", input, squeeze_dims=[axes] if isinstance(axes, int) else list(axes or ()))


def _at_ranks(g: Translation, call: Any, inputs: Sequence[Output], ranks: Sequence[int]) -> Any:
    """The name of a function of `inputs`, which have these ranks, and its results."""
    inner, trace = Translation(g.library), Trace("rank")
    given, tensors = [], []
    with trace.active():
        for x, rank in zip(inputs, ranks, strict=True):
            argument = inner.argument(x.dtype, x.shape)
            if x.value is not None:
                tensors.append(from_array(x.value, x.dtype))
                continue
            if x.shape is None:
                argument = inner("EnsureShape", argument, shape=(None,) * rank)
                argument.shape = (None,) * rank
            given.append(argument)
            tensors.append(
                staged(trace.function.add_parameter(TensorType(x.dtype, argument.shape)))
            )
        trace.function.results = [value_of(y) for y in call.run(tensors)[0] if y is not None]
    given += [inner.constant(*capture) for capture in trace.captures]
    results = inner.outputs(inner.run(trace.function, given))
    return g.library.add(inner, results, "rank", is_shared=True).name, results


def _branches(g: Translation, call: Any, inputs: Sequence[Output]) -> Iterator[Any]:
    for ranks in unknown_rank.rank_choices([x.shape for x in inputs]):
        with contextlib.suppress(OpError, ValueError, TypeError, IndexError, RefusedError):
            with unknown_rank.probing():
                found = _at_ranks(g, call, inputs, ranks)
            yield [rank for rank, x in zip(ranks, inputs, strict=True) if x.shape is None], *found


@rule("at_any_rank")
def _at_any_rank(g: Translation, call: unknown_rank.Call, inputs: list[Output]) -> Any:
    function = inspect.unwrap(call.function)
    if function in _REDUCTIONS or function is inspect.unwrap(shapes.squeeze):
        args, kwargs = call.arguments(inputs)
        if function in _REDUCTIONS:
            return _reduce(g, _REDUCTIONS[function], *args, **kwargs)
        return _squeeze(g, *args, **kwargs)
    unknown = [g("Rank", x) for x in inputs if x.shape is None]
    branches = list(_branches(g, call, inputs)) if unknown else []
    if not branches:
        raise CannotExportError(f"`{function.__name__}` needs an axis that is known while tracing")
    ranks, names, results = zip(*branches, strict=True)
    matches = g("All", g("Equal", list(ranks), g("Pack", unknown)), 1)
    # With any other ranks it takes the first branch, whose `EnsureShape` then fails.
    index = g("ArgMax", g.cast(matches, dtypes.int32), 0, output_type=dtypes.int32)
    return g("Case", index, inputs, branches=list(names), Tout=[x.dtype for x in results[0]])
