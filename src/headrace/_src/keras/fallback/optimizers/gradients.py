"""The gradients that an optimizer is given, dense or sparse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.core import shapes
from headrace._src.core.errors import ShapeError
from headrace._src.ops.creation import cast
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import broadcast, dims_of
from headrace._src.tensor.variable import Variable

Gradient = Any  # A tensor or IndexedSlices.


def map_values(function: Callable[[Tensor], Tensor], gradient: Gradient) -> Gradient:
    """Applies an elementwise function that takes 0 to 0, keeping a sparse gradient sparse."""
    if isinstance(gradient, IndexedSlices):
        return gradient.with_values(function(gradient.values))
    return function(gradient)


def gradient_for(variable: Variable, gradient: Gradient) -> Gradient:
    """The gradient in the Variable's dtype and shape."""
    if isinstance(gradient, IndexedSlices):
        values = cast(gradient.values, variable.dtype)
        return IndexedSlices(values, gradient.indices, variable.shape)
    gradient = cast(convert(gradient, hint=variable.dtype), variable.dtype)
    if gradient._type.shape == ():
        return broadcast(gradient, dims_of(convert(variable)))
    if not shapes.are_compatible(gradient._type.shape, variable._type.shape):
        raise ShapeError(
            f"A gradient of shape {gradient.shape} does not fit Variable {variable.name}, "
            f"of shape {variable.shape}."
        )
    return gradient
