"""Runs IR an op at a time, by the eager rules. It is the oracle that tests machine code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import floats
from headrace._src.core.errors import ResourceExhaustedError
from headrace._src.core.sites import add_site
from headrace._src.ir.nodes import Effect, Region, Value
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import TensorType, object_scalar

Arrays = Sequence[np.ndarray]
KernelRunner = Callable[[Primitive, Sequence[TensorType], Arrays, dict[str, Any]], Arrays]


def as_array(result: Any, dtype: Any) -> np.ndarray:
    """NumPy gives scalars for rank 0; a tensor's value is always an array."""
    if type(result) is np.ndarray:
        return result
    return object_scalar(result) if dtype.is_handle else np.asarray(result, dtype.numpy)


def out_of_memory(primitive: Primitive, error: MemoryError) -> ResourceExhaustedError:
    return ResourceExhaustedError(f"Out of memory in `{primitive}`. {error}")


def evaluate(
    primitive: Primitive, arrays: Arrays, attrs: dict[str, Any], types: Sequence[TensorType]
) -> list[np.ndarray]:
    """Applies an eager rule, whose results have `types`."""
    assert primitive.evaluate is not None
    try:
        if Effect.HOST in primitive.effects:
            results = primitive.evaluate(np, *arrays, **attrs)
        else:
            results = floats.run(primitive.evaluate, np, *arrays, **attrs)
    except MemoryError as error:
        raise out_of_memory(primitive, error) from None
    if not primitive.multiple_results:
        return [as_array(results, types[0].dtype)]
    return [as_array(r, t.dtype) for r, t in zip(results or (), types, strict=True)]


def actual_types(types: Sequence[TensorType], arrays: Arrays) -> list[TensorType]:
    return [TensorType(t.dtype, array.shape) for t, array in zip(types, arrays, strict=True)]


class Interpreter:
    """`run_kernel` serves the primitives that have machine code instead of an eager rule."""

    def __init__(self, run_kernel: KernelRunner) -> None:
        self.run_kernel = run_kernel
        self._values: dict[Value, np.ndarray] = {}

    def call(self, function: Region, arguments: Arrays) -> list[np.ndarray]:
        return Interpreter(self.run_kernel).run(function, arguments)

    def run(self, region: Region, arguments: Arrays = ()) -> list[np.ndarray]:
        values = self._values
        values.update(zip(region.parameters, arguments, strict=True))
        for op in region.ops:
            operands = [values[value] for value in op.operands]
            try:
                if op.primitive.interpret:
                    results = op.primitive.interpret(self, *operands, **op.attrs)
                else:
                    types = [value.type for value in op.operands]
                    results = self.apply(op.primitive, types, operands, op.attrs)
            except Exception as error:
                add_site(error, op.site)
                raise
            values.update(zip(op.results, results, strict=True))
        return [values[value] for value in region.results]

    def apply(
        self,
        primitive: Primitive,
        types: Sequence[TensorType],
        arrays: Arrays,
        attrs: dict[str, Any],
    ) -> Arrays:
        """Runs one op without regions, after checking the shapes that it really got."""
        types = actual_types(types, arrays)
        result_types = primitive.result_types(types, attrs)
        if primitive.evaluate is None:
            return self.run_kernel(primitive, types, arrays, attrs)
        return evaluate(primitive, arrays, attrs, result_types)
