"""Turns a function into one that calls a protocol, with the same globals, cells and lines."""

from __future__ import annotations
import __future__

import ast
import inspect
import re
import warnings
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from headrace._src.pylang.rewriting import build, generators
from headrace._src.pylang.rewriting.names import PROTOCOL, is_converted
from headrace._src.pylang.rewriting.source import definition_of, enclosing_class, parameters_of
from headrace._src.pylang.rewriting.statements import FunctionRewriter

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_BLOCK_NAME = re.compile(r"block\d+__")
# Keyed by identity, as equal code objects may come from different files.
_CONVERTED: dict[tuple[int, bool], tuple[weakref.ref[CodeType], CodeType | None]] = {}
listeners: list[Callable[[ast.FunctionDef, str], None]] = []  # Each is shown what is converted.


def convert(function: FunctionType, protocol: Any, inverted: bool = False) -> FunctionType:
    """The converted function, or `function` itself if it has no source.

    A generator is `inverted` on request, if it can be: see `generators.invert`.
    """
    original = function.__code__
    key = id(original), inverted
    if key not in _CONVERTED:
        code = _convert_code(original, function.__globals__, inverted)
        forget = _CONVERTED.pop
        _CONVERTED[key] = weakref.ref(original, lambda _: forget(key, None)), code
    code = _CONVERTED[key][1]
    if code is None:
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[PROTOCOL] = CellType(protocol)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    result.__kwdefaults__ = function.__kwdefaults__
    result.__dict__ = function.__dict__
    return result


def rewritten(
    code: CodeType, module_globals: dict[str, Any], inverted: bool = False
) -> ast.FunctionDef | None:
    """The syntax of the converted function, if it has one."""
    if is_converted(code) or code.co_flags & _ASYNC:
        return None
    definition = definition_of(code, module_globals)
    if definition is None:
        return None
    owner = enclosing_class(code.co_qualname)
    has_super = "__class__" in code.co_freevars
    # The function object supplies these, so they must not be evaluated again.
    definition.args.defaults = []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    if isinstance(definition, ast.Lambda):
        returned = build.placed(ast.Return(definition.body), definition.body)
        arguments = definition.args
        definition = build.function("converted__", [], [returned], definition)
        definition.args = arguments
    if inverted and not generators.invert(definition):
        return None
    definition.decorator_list, definition.returns = [], None
    for parameter in parameters_of(definition):
        parameter.annotation = None
    definition.name = "converted__"  # Under its own name it would hide the global of that name.
    definition.type_params = []  # type: ignore[attr-defined]
    FunctionRewriter(definition, owner, has_super).rewrite()
    return definition


def _convert_code(
    code: CodeType, module_globals: dict[str, Any], inverted: bool
) -> CodeType | None:
    definition, owner = rewritten(code, module_globals, inverted), enclosing_class(code.co_qualname)
    if definition is None:
        return None
    for listener in listeners:
        listener(definition, code.co_qualname)
    # An outer function makes the free variables free again, and a class mangles private names.
    free = [PROTOCOL, *code.co_freevars]
    outer: ast.stmt = build.function("outer__", free, [definition], definition)
    if owner:
        outer = build.placed(ast.ClassDef(owner, [], [], [outer], []), definition)
        outer.type_params = []  # type: ignore[attr-defined]
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = compile(ast.Module([outer], []), code.co_filename, "exec", flags, True)
    while result.co_name != "converted__":
        result = [constant for constant in result.co_consts if isinstance(constant, CodeType)][-1]
    return _renamed(result, code.co_name, code.co_qualname)


def _renamed(code: CodeType, name: str, qualified_name: str) -> CodeType:
    """Names blocks after the function that they are part of, for tracebacks."""

    def inner(child: CodeType) -> CodeType:
        if _BLOCK_NAME.fullmatch(child.co_name):
            return _renamed(child, name, qualified_name)
        return _renamed(child, child.co_name, f"{qualified_name}.<locals>.{child.co_name}")

    constants = tuple(inner(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_name=name, co_qualname=qualified_name, co_consts=constants)
