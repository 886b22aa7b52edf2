"""How Keras finds a layer's output shapes: it calls the layer in a trace that is thrown away."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.core.sites import explained, public
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.ir.types import TensorType
from headrace._src.ops.sparse import SparseTensorSpec
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import Trace, current


class FuncGraph:
    def __init__(self, name: str) -> None:
        self.name = name

    @contextlib.contextmanager
    def as_default(self) -> Iterator[FuncGraph]:
        trace = Trace(self.name)
        trace.is_scratch = True
        with trace.active():
            yield self


def _stand_in(spec: TypeSpec) -> Any:
    trace = current.trace
    if trace is None or not trace.is_scratch:
        raise RuntimeError(
            explained(
                "A placeholder belongs to a session's graph, and Headrace has no sessions.",
                "Pass the value as an argument of a `tf.function`, or use `tf.keras.Input`.",
            )
        )

    def parameter(dtype: DType, shape: Shape | None) -> Tensor:
        return staged(trace.function.add_parameter(TensorType(dtype, shape)))

    return spec._to_value(parameter)


@public
def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor with no value. Only Keras can use one, while it works out a layer's shapes."""
    return _stand_in(TensorSpec(shape, dtype))


@public
def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """Like `placeholder`, for a SparseTensor."""
    return _stand_in(SparseTensorSpec(shape, dtype))


def reset_default_graph() -> None:
    """Does nothing, as there is no default graph."""
