"""Turns a generator inside out, into a function that hands each item to a callback."""

from __future__ import annotations

import ast

from headrace._src.pylang.rewriting import build
from headrace._src.pylang.rewriting.names import EMIT


def invert(definition: ast.FunctionDef) -> bool:
    """Rewrites `yield item` as `if emit__(item): return`. Says whether that removed every yield.

    One inside `try` or `with` stays, as those would see the exceptions of the consumer.
    """
    definition.body = _inverted(definition.body)
    definition.args.kwonlyargs.append(build.placed(ast.arg(EMIT), definition))
    definition.args.kw_defaults.append(None)
    parts = (node for statement in definition.body for node in ast.walk(statement))
    return not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in parts)


def _inverted(block: list[ast.stmt]) -> list[ast.stmt]:
    return list(map(_statement, block))


def _statement(node: ast.stmt) -> ast.stmt:
    match node:
        case ast.Expr(value=ast.Yield(value=item)):
            return _emission(item or build.constant(None, node), node)
        case ast.Expr(value=ast.YieldFrom(value=items)):
            target, item = build.name("each__", node, build.STORE), build.name("each__", node)
            return build.placed(ast.For(target, items, [_emission(item, node)], []), node)
        case ast.If() | ast.For() | ast.While():
            node.body, node.orelse = _inverted(node.body), _inverted(node.orelse)
    return node


def _emission(item: ast.expr, at: ast.stmt) -> ast.stmt:
    is_done = build.placed(ast.Call(build.name(EMIT, at), [item], []), at)
    return build.placed(ast.If(is_done, [build.placed(ast.Return(None), at)], []), at)
