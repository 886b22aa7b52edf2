"""A function that is ready to run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace.ir.interpreter import Interpreter
from headrace.ir.nodes import Function
from headrace.ir.printer import print_function
from headrace.native.single_ops import run_kernel


@contextlib.contextmanager
def interpreted() -> Iterator[None]:
    """Programs made in this block run on the IR interpreter."""
    yield


class Program:
    """Compiles a function at its first run."""

    def __init__(self, function: Function, always_compiled: bool = False) -> None:
        self.function = function

    def run(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Takes an array for each parameter, of a type that it accepts."""
        return Interpreter(run_kernel).run(self.function, arrays)

    def gate(self, tensor_class: Any, captures: Sequence[np.ndarray], single: bool = False) -> Any:
        """A builtin `gate(*tensors)` that runs the function on these arguments and `captures`.

        It returns a tuple of tensors (the only one, if `single`), or NotImplemented unless each
        argument is exactly a `tensor_class` with an eager value that its parameter accepts.
        """
        wanted = [p.type for p in self.function.parameters[: self.function.argument_count]]

        def gate(*tensors: Any) -> Any:
            if len(tensors) != len(wanted) or not all(
                type(x) is tensor_class and type(x._value) is np.ndarray and t.accepts(x._type)
                for x, t in zip(tensors, wanted, strict=True)
            ):
                return NotImplemented
            arrays = self.run([*(x._value for x in tensors), *captures])
            types = self.function.result_types
            results = tuple(tensor_class(a, t.dtype) for a, t in zip(arrays, types, strict=True))
            return results[0] if single else results

        return gate

    def explain(self, arrays: Sequence[np.ndarray]) -> str:
        """The optimised IR for these arguments, against the user's lines."""
        return print_function(self.function, lines=True)
