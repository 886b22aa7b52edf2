"""Custom gradients in a saved graph.

TensorFlow passes a function's results and then its inputs through one `IdentityN`, and saves what
computes the gradient of that op.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.core.errors import UnimplementedError
from headrace._src.ops.creation import zeros_like
from headrace._src.prims.markers import CustomRule, WithGradient
from headrace._src.saved_model import structures
from headrace._src.saved_model.loading.functions import as_operand
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.variable import Variable

if TYPE_CHECKING:
    from headrace._src.saved_model.loading.objects import Loader


def _captures(loader: Loader, name: str, forward: dict[str, list[Any]]) -> list[Any] | None:
    """What the gradient uses from the forward function and from the model, if all of it is here."""
    found = []
    for number in loader.folder.trace(name).bound_inputs:
        node = loader.folder.node(number)
        if node.HasField("captured_tensor"):
            source, _, place = node.captured_tensor.name.partition(":")
            # An argument's name is its tensor's, in lower case and with `_` for other marks.
            values = forward.get(source) or forward.get(source.lower().replace("/", "_"))
            found.append(values and values[int(place)])
        else:
            found.append(as_operand(loader.object(number)))
    return found if all(isinstance(x, Tensor | Variable) for x in found) else None


def with_saved_gradient(
    loader: Loader, gradient: str, tensors: list[Any], forward: dict[str, list[Any]]
) -> list[Any]:
    library = loader.folder.library
    name = library.gradients.get(gradient)
    if name is None or not all(isinstance(x, Tensor) for x in tensors):
        return tensors  # It was saved without, and TensorFlow too then follows the ops.
    lacks = sorted({op for function in library.needed_by([name]) for op in function.lacks})
    captures, count = _captures(loader, name, forward), len(tensors)
    operands = [x._handle if isinstance(x, Variable) else x for x in captures or ()]
    described = structures.leaves(structures.read(loader.folder.trace(name).output_signature))

    def rule(upstream: Sequence[Any], results: Sequence[Tensor], others: Sequence[Tensor]) -> Any:
        if lacks or captures is None:
            why = ", ".join(lacks) or "a tensor from outside its function"
            raise UnimplementedError(f"Headrace cannot run a saved gradient that uses {why}.")
        given = [zeros_like(y) if g is None else g for g, y in zip(upstream, results, strict=True)]
        kept = [
            Variable._compose(False, (x,)) if isinstance(like, Variable) else x
            for x, like in zip(others[count:], captures, strict=True)
        ]
        found = iter(library[name](*given, *kept))
        return [*(spec and next(found) for spec in described), *[None] * len(kept)]

    return bind(WithGradient, *tensors, *tensors, *operands, count=count, rule=CustomRule(rule))
