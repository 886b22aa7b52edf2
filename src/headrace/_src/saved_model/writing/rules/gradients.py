"""The rule for custom gradients, which `loading/gradients.py` says how TensorFlow keeps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core.sites import warn
from headrace._src.core.specs import TensorSpec
from headrace._src.ir.nodes import Op
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.prims.markers import CustomRule, WithGradient
from headrace._src.saved_model.writing.graph import CannotExportError, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.translation import Gradient, Translation
from headrace._src.tensor.binding import value_of
from headrace._src.tensor.box import staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace


def _traced(op: Op, count: int, custom: Opaque) -> tuple[Trace, list[Any]]:
    """The rule as a function of each result's gradient and then of the operands.

    It gives those gradients that are not None, which the list tells the types of.
    """
    trace = Trace("gradient", [value.type for value in (*op.results, *op.operands)])
    with trace.active():
        given = list(map(staged, trace.function.parameters))
        found = custom.item(given[:count], given[count : 2 * count], given[2 * count :])
        found = [None if x is None else convert(x) for x in found]
        trace.function.results = [value_of(x) for x in found if x is not None]
    remove_dead_code(trace.function)
    return trace, [None if x is None else x._type for x in found]


def _marked(g: Translation, operands: Sequence[Any], count: int, custom: Opaque) -> list[Output]:
    op = g.op
    trace, types = _traced(op, count, custom)
    inputs = list(operands[count : count + len(types)])
    if any(not isinstance(x, Output) for x in inputs):
        raise CannotExportError
    for place, x in enumerate(inputs):
        if x.contents is not None:  # TensorFlow follows a Variable through a read of it.
            inputs[place] = g("ReadVariableOp", x, dtype=x.contents.dtype)
            inputs[place].shape = x.contents.shape
    passed = [*operands[:count], *inputs]
    inner = Translation(g.library)
    upstream = [inner.argument(x.dtype, x.shape) for x in passed]
    used = {value for each in trace.function.walk() for value in each.operands}
    used |= set(trace.function.results)
    given, captured = upstream[:count], []
    for value, x in zip(trace.function.parameters[count:], operands, strict=True):
        if value not in used or not isinstance(x, Output):
            given.append(x)
        elif x.value is not None:
            given.append(inner.constant(x.value, x.dtype))
        else:
            given.append(inner.argument(x.dtype, x.shape, x.contents))
            captured.append(x)
    if captured and not g.is_outermost:
        raise CannotExportError("it is in a branch or a loop, and uses tensors of its function")
    given += [inner.constant(*capture) for capture in trace.captures]
    outputs = inner.outputs(inner.run(trace.function, given))
    marked = g.unshared("IdentityN", passed)
    marked[0].node.after += [x.node for x in captured if x.node is not None]
    marked[0].node.gradient = f"CustomGradient-{len(g.library.gradients)}"
    specs: Any = (tuple(_spec(TensorType(x.dtype, x.shape)) for x in passed), {})
    results = [*[None] * count, *map(_spec, types)]
    g.library.gradients.append(Gradient(marked[0].node, inner, outputs, captured, specs, results))
    return marked[:count]


def _spec(type_: TensorType | None) -> TensorSpec | None:
    return type_ and TensorSpec(type_.shape, type_.dtype)


@rule(WithGradient)
def _with_gradient(g: Translation, *operands: Any, count: int, rule: Opaque) -> Sequence[Output]:
    if isinstance(rule, CustomRule) and g.library.keeps_gradients and count:
        site = g.op.site
        try:
            return _marked(g, operands, count, rule)
        except Exception as error:  # It is the user's Python, and the model is whole without it.
            why = f", as {error}" if isinstance(error, CannotExportError) and str(error) else ""
            warn(
                f"This custom gradient cannot be put in a SavedModel{why}.",
                "The loaded model gives the same results, and has the gradient of its ops.",
                "To accept that, use `SaveOptions(experimental_custom_gradients=False)`.",
                site=site,
            )
    return operands[:count]
