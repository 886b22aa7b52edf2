"""The parts of `tf.autograph` that show or start the conversion of a function."""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from headrace._src.core.sites import public
from headrace._src.pylang.conversion import converted
from headrace._src.pylang.rewriting import functions
from headrace._src.tensor.trace import current


class Feature(enum.Enum):
    """Kinds of Python that may be asked to be staged. All of them always are."""

    ALL = "ALL"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


@public
def to_graph(
    entity: Callable[..., Any], recursive: bool = True, experimental_optional_features: Any = None
) -> Callable[..., Any]:
    """`entity`, with its control flow staged even in a function with `autograph=False`."""
    if not callable(entity):
        raise TypeError(f"Only a function can be converted, not a {type(entity).__name__}.")
    is_method = inspect.ismethod(entity)
    function = entity.__func__ if is_method else entity  # type: ignore[attr-defined]

    @functools.wraps(function)
    def staged(*args: Any, **kwargs: Any) -> Any:
        return (function if current.trace is None else converted(function))(*args, **kwargs)

    return staged


@public
def to_code(
    entity: Callable[..., Any], recursive: bool = True, experimental_optional_features: Any = None
) -> str:
    """The source that a function is rewritten to, in which control flow has become calls."""
    function = inspect.unwrap(getattr(entity, "python_function", entity))
    definition = functions.rewritten(function.__code__, function.__globals__)
    if definition is None:
        raise ValueError(f"The source of {entity} cannot be found.")
    definition.name = function.__name__.strip("<>")
    return ast.unparse(definition)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """From 1 on, prints the name of each function that is converted. From 2, its new source."""

    def show(definition: ast.FunctionDef, name: str) -> None:
        text = f"Converted {name}" + (f":\n{ast.unparse(definition)}" if int(level) > 1 else "")
        print(text, file=sys.stdout if alsologtostdout else sys.stderr)

    functions.listeners[:] = [show] if int(level) > 0 else []
