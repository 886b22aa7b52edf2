"""TensorFlow's older ways to ask that a part of a program be compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.core import nests
from headrace._src.core.sites import public
from headrace._src.function.decorator import Function
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current


@public
def compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """Runs `computation(*inputs)` compiled. A result with no nesting comes as a list of tensors."""
    body = Function(computation) if current.trace is None else converted(computation)
    result = body(*nests.map_structure(convert, list(inputs or ())))
    if nests.is_nested(result) and (
        not isinstance(result, Sequence) or any(map(nests.is_nested, result))
    ):
        return nests.map_structure(convert, result)
    return [convert(x) for x in nests.flatten(result) if x is not None]


@contextlib.contextmanager
def jit_scope(compile_ops: Any = True, separate_compiled_gradients: bool = False) -> Iterator[None]:
    """A block of a `tf.function` whose ops are compiled, as all of its ops are."""
    if current.trace is None:
        raise RuntimeError("`jit_scope` cannot compile eager code. Put it in a `tf.function`.")
    yield
