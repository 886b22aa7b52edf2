"""Makes the syntax that conversion adds. Each node takes the line of the user's node `at`."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from headrace._src.pylang.rewriting.names import PROTOCOL

_N = TypeVar("_N", bound=ast.AST)

LOAD, STORE = ast.Load(), ast.Store()


def placed(node: _N, at: Any) -> _N:
    located: Any = node
    located.lineno = located.end_lineno = at.lineno
    located.col_offset = located.end_col_offset = at.col_offset
    return node


def name(identifier: str, at: ast.AST, context: ast.expr_context = LOAD) -> ast.Name:
    return placed(ast.Name(identifier, context), at)


def constant(value: Any, at: ast.AST) -> ast.expr:
    return placed(ast.Constant(value), at)


def group(items: Iterable[ast.expr], at: ast.AST) -> ast.expr:
    return placed(ast.Tuple(list(items), LOAD), at)


def member(attribute: str, at: ast.AST) -> ast.expr:
    return placed(ast.Attribute(name(PROTOCOL, at), attribute, LOAD), at)


def call(function: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    """A call of one of the protocol's functions."""
    return placed(ast.Call(member(function, at), list(arguments), []), at)


def perform(function: str, at: ast.AST, *arguments: ast.expr) -> ast.stmt:
    return placed(ast.Expr(call(function, at, *arguments)), at)


def assign(target: str | ast.expr, value: ast.expr, at: ast.AST) -> ast.stmt:
    stored = name(target, at, STORE) if isinstance(target, str) else target
    return placed(ast.Assign([stored], value), at)


def declare(identifier: str, at: ast.AST) -> ast.stmt:
    """Makes a name local to a function without giving it a value."""
    return placed(ast.AnnAssign(name(identifier, at, STORE), constant(0, at), None, 1), at)


def signature(parameters: Sequence[str], at: ast.AST) -> ast.arguments:
    return ast.arguments([], [placed(ast.arg(p), at) for p in parameters], None, [], [], None, [])


def thunk(body: ast.expr, *parameters: str) -> ast.expr:
    return placed(ast.Lambda(signature(parameters, body), body), body)


def function(
    identifier: str, parameters: Sequence[str], body: list[ast.stmt], at: ast.AST
) -> ast.FunctionDef:
    definition = ast.FunctionDef(identifier, signature(parameters, at), body, [])
    definition.type_params = []  # type: ignore[attr-defined]
    return placed(definition, at)
