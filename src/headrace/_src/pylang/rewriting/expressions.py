"""Rewrites expressions. `pylang/protocol.py` lists the functions that the result calls."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from headrace._src.pylang.rewriting import build
from headrace._src.pylang.rewriting.analysis import Facts, Sizes
from headrace._src.pylang.rewriting.source import parameters_of

_ADAPTERS = ("enumerate", "zip", "reversed")
_METHODS = {
    **{"Mult": "mul", "Div": "truediv", "MatMult": "matmul"},
    **{"BitAnd": "and", "BitOr": "or", "BitXor": "xor"},
}
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(ast.NodeTransformer):
    """Rewrites the expressions of one function.

    `receiver` is the first parameter of a method, which `super()` cannot find by itself from
    inside a block.
    """

    def __init__(self, receiver: str | None, sizes: Sizes) -> None:
        self.receiver, self._sizes = receiver, sizes
        self._is_dimension = sizes.is_dimension
        self._held: set[ast.AST] = set()

    def visit(self, node: Any) -> Any:
        is_passed_on = self._is_dimension(node) and node not in self._held
        result = super().visit(node)
        return build.call("passed_on", node, result) if is_passed_on else result

    def held(self, node: ast.expr) -> ast.expr:
        """Like `moved`, where an unknown dimension is only given a name, or asked about."""
        self._held.add(node)
        return self.moved(node)

    def _checked(self, node: ast.expr, rewrite: Callable[[ast.expr], ast.expr]) -> ast.expr:
        """`rewrite(node)`, for a use in which an unknown dimension's None would pass unnoticed."""
        is_doubtful = self._is_dimension(node)
        return build.call("dimension", node, rewrite(node)) if is_doubtful else rewrite(node)

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so its operands need no common type."""
        if isinstance(node, ast.BoolOp) and not Facts([node]).pinned:
            operands = [build.call("truth", value, self.test(value)) for value in node.values]
            return self._short_circuit(node, operands)
        return self._checked(node, self.moved)

    def returned(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Tuple):
            node.elts = [self.returned(item) for item in node.elts]
            return node
        if isinstance(node, ast.Constant | ast.Starred):
            return self.visit(node)
        return build.call("given_back", node, self.moved(node))

    def moved(self, node: ast.expr) -> ast.expr:
        """An expression whose value is only passed on, and so may be "a tensor or None"."""
        if isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Load):
            node.elts = [self.moved(item) for item in node.elts]
            return node
        if isinstance(node, ast.List) and not any(map(_is_starred, node.elts)):
            node.elts = [self.moved(item) for item in node.elts]
            return _made(node)
        if isinstance(node, ast.Dict) and all(node.keys):
            node.keys = [key and _key(self.visit(key)) for key in node.keys]
            node.values = [self.moved(value) for value in node.values]
            return _made(node)
        is_passed_on = self._is_dimension(node) and node not in self._held
        result = super().visit(node)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(
            result, ast.Call
        ):
            result.func = build.member("peek", node)
        return build.call("passed_on", node, result) if is_passed_on else result

    def iterated(self, node: ast.expr) -> ast.expr:
        """An expression that is only looped over, so `tf.range(n)` need not make a tensor."""
        if not isinstance(node, ast.Call) or _is_bare_super(node):
            return self.visit(node)
        adapts = isinstance(node.func, ast.Name) and node.func.id in _ADAPTERS
        node.args = [(self.iterated if adapts else self.visit)(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        node.func = build.call("iterated", node, self._path(node.func))
        return _made(node)

    def _path(self, node: ast.expr) -> ast.expr:
        """A callee or an attribute's owner, whose value the protocol loads by itself."""
        if isinstance(node, ast.Attribute):
            node.value = build.call("properties", node, self._path(node.value))
            return node
        return node if isinstance(node, ast.Name) else self.visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return build.call("load", node, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return build.call("load", node, self._path(node))
        node.value = build.call("attributes", node, self.visit(node.value))
        return node

    def visit_List(self, node: ast.List) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        if not any(map(_is_starred, node.elts)):
            return self.visit_Set(node)
        parts = [x.value if isinstance(x, ast.Starred) else build.group([x], x) for x in node.elts]
        return build.call("to_list", node, *map(self.visit, parts))

    def visit_Set(self, node: Any) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.Set):
            node.elts = [x if _is_starred(x) else _key(x) for x in node.elts]
        return _made(node)

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [x if key else build.call("whole", x, x) for key, x in pairs]
        node.keys = [key and _key(key) for key in node.keys]
        return _made(node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        has_format = build.constant(node.format_spec is not None, node.value)
        given = [self.moved(node.value), has_format]
        if node.format_spec is not None:
            if node.conversion != -1:
                given.append(build.constant(chr(node.conversion), node.value))
            spec = ast.FormattedValue(_key(self.visit(node.format_spec)), -1)  # Python reads it.
            node.format_spec = build.placed(ast.JoinedStr([build.placed(spec, node)]), node)
            node.conversion = -1
        node.value = build.call("shown", node.value, *given)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        node.value = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            node.value = build.call("whole", node, node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self.operation(node, node.left, node.right)

    def operation(self, node: Any, left: ast.expr, right: ast.expr, prefix: str = "") -> ast.expr:
        kind = type(node.op).__name__
        method = build.constant(f"__{prefix}{_METHODS.get(kind, kind.lower())}__", node)
        operands = [
            self.visit(x) if isinstance(x, ast.Tuple | ast.List) else self.moved(x)
            for x in (left, right)
        ]
        return _made(ast.copy_location(build.call("binary", node, method, *operands), node))

    def assigned(self, target: ast.expr, value: ast.expr) -> ast.expr:
        """A rewritten value, made ready for a target that may unpack it."""
        pattern = _pattern_of(target)
        if pattern is None or (isinstance(value, ast.Tuple) and not any(pattern)):
            return value
        return build.call("unpacked", value, value, build.constant(pattern, value))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        node.value = build.call("items", node, self.visit(node.value))
        node.slice = self._checked(node.slice, self.visit)
        return build.call("load", node, _made(node)) if isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if _is_bare_super(node):
            if self.receiver:
                node.args = [build.name("__class__", node), build.name(self.receiver, node)]
            return node
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        names = [x for x in given if isinstance(x, ast.Name)]
        if names and len(names) < len(given) and Facts(given).binds:
            names = []  # Reading them early might come before their `:=`.
        for x in given:  # A static shape may be written out, and `isinstance` asks about one.
            is_question = getattr(node.func, "id", "") == "isinstance"
            self._held.update(x.elts if isinstance(x, ast.List | ast.Tuple) else [x] * is_question)
        is_unzip = getattr(node.func, "id", "") == "zip" and len(node.args) == 1
        node.func = build.call("call", node, self._path(node.func), *names)
        node.args = [self.moved(x) if x in names else self.visit(x) for x in node.args]
        for keyword in node.keywords:
            keyword.value = (self.moved if keyword.value in names else self.visit)(keyword.value)
            if keyword.arg is None:
                keyword.value = build.call("whole", keyword.value, keyword.value)
        if is_unzip and isinstance(node.args[0], ast.Starred):
            node.func, node.args = build.member("unzip", node), [node.func, node.args[0].value]
        return _made(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.visit_defaults(node.args)
        first = next((parameter.arg for parameter in parameters_of(node)), None)
        if not Facts([node.body]).binds:  # The cell that `:=` would write to needs a statement.
            node.body = Expressions(self.receiver and (first or self.receiver), self._sizes).moved(
                node.body
            )
        return node

    def visit_defaults(self, given: ast.arguments) -> None:
        given.defaults = [self.visit(default) for default in given.defaults]
        given.kw_defaults = [default and self.visit(default) for default in given.kw_defaults]

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        node.value = build.call("unstaged", node, self.visit(node.value))
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        # It may end up inside a lambda, where `:=` would bind the lambda's own variable.
        return build.call("store", node, self.place(node.target.id, node), self.visit(node.value))

    def deferred(self, node: ast.expr) -> ast.expr | None:
        """An unconverted thunk for an exception or its message, if one can stand in for it."""
        facts = Facts([node])
        if facts.pinned or facts.binds or "super" in facts.reads:
            return None
        return build.thunk(node)

    def place(self, identifier: str, at: ast.AST) -> ast.expr:
        """A lambda that reads a variable, from which the protocol finds where that is stored."""
        return build.thunk(build.name(identifier, at))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if Facts([node]).pinned:
            return self.generic_visit(node)
        return self._short_circuit(node, [self._checked(x, self.moved) for x in node.values])

    def _short_circuit(self, node: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        function = "and_" if isinstance(node.op, ast.And) else "or_"
        result = operands[-1]
        for operand in reversed(operands[:-1]):
            result = build.call(function, operand, operand, build.thunk(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return build.call("not_", node, self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if Facts([node]).pinned:
            return self.generic_visit(node)
        branches = [build.thunk(self.moved(branch)) for branch in (node.body, node.orelse)]
        return build.call("choose", node, self.test(node.test), *branches)

    def _number(self, node: ast.expr) -> ast.expr:
        """A bound that may be an unknown dimension, whose None a slice would take in silence."""
        if isinstance(node, ast.Name | ast.Subscript | ast.Attribute):
            return build.call("dimension", node, self.visit(node))
        return self.visit(node)

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        bounds = (node.lower, node.upper, node.step)
        node.lower, node.upper, node.step = (x and self._number(x) for x in bounds)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        passes_on = ast.Is | ast.IsNot | ast.Eq | ast.NotEq
        if Facts([node]).pinned:
            return self.generic_visit(node)
        is_moved = isinstance(node.ops[0], passes_on) and len(node.ops) == 1
        rewrite = self.held if is_moved else self.visit
        links: list[ast.expr] = []
        compares_dimensions = isinstance(node.ops[0], ast.Eq | ast.NotEq) and (
            self._is_dimension(node.comparators[0])
        )
        for op, right in zip(node.ops, node.comparators, strict=True):
            operand = build.thunk(self.visit(right)) if links else rewrite(right)
            links += [build.constant(type(op).__name__, node), operand]
        left = self._checked(node.left, rewrite) if compares_dimensions else rewrite(node.left)
        return build.call("compare", node, left, *links)

    def _comprehension(self, node: _Comprehension) -> ast.AST:
        _spell_out_unpacking(node)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        facts = Facts([*parts, *node.generators])
        targets = Facts(clause.target for clause in node.generators).binds
        if facts.pinned or facts.captures & targets or any(c.is_async for c in node.generators):
            return self.visit_Set(node)  # Its closures must share one variable.
        element = build.group(parts, node) if len(parts) == 2 else parts[0]
        result = self.visit(element)
        for clause in reversed(node.generators):
            result = self._clause(clause, result)
        return _made(build.call("collect", node, build.constant(type(node).__name__, node), result))

    def _clause(self, clause: ast.comprehension, inner: ast.expr) -> ast.expr:
        """`clause(source, bind)`, where `bind(item)` gives thunks for the tests and the rest."""
        at = clause.target
        steps = build.group(map(build.thunk, [*map(self.test, clause.ifs), inner]), at)
        if isinstance(clause.target, ast.Name):
            bind = build.thunk(steps, clause.target.id)
        else:
            once = ast.comprehension(at, build.group([build.name("item__", at)], at), [], 0)
            unpacked = build.placed(ast.ListComp(steps, [once]), at)
            first = ast.Subscript(unpacked, build.constant(0, at), build.LOAD)
            bind = build.thunk(build.placed(first, at), "item__")
        return build.call("clause", at, self.iterated(clause.iter), bind)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension


def _spell_out_unpacking(node: Any) -> None:
    """Makes `[*row for row in rows]` and `{**part for part in parts}` one more `for`."""
    if isinstance(node, ast.DictComp) and node.value is None:
        mapping = build.placed(ast.Dict([None], [node.key]), node)
        source = ast.Call(build.placed(ast.Attribute(mapping, "items", build.LOAD), node), [], [])
        names = [build.name(name, node, build.STORE) for name in ("key__", "value__")]
        target: ast.expr = build.placed(ast.Tuple([*names], build.STORE), node)
        node.generators.append(ast.comprehension(target, build.placed(source, node), [], 0))
        node.key, node.value = build.name("key__", node), build.name("value__", node)
    elif isinstance(getattr(node, "elt", None), ast.Starred):
        target = build.name("each__", node, build.STORE)
        node.generators.append(ast.comprehension(target, node.elt.value, [], 0))
        node.elt = build.name("each__", node)


def _pattern_of(target: ast.expr) -> Any:
    """For a target that unpacks, a tuple with that of each part, or `...` for a starred one."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_pattern_of, target.elts))
    return ... if _is_starred(target) else None


def _key(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else build.call("key", node, node)


def _made(node: ast.expr) -> ast.expr:
    return build.call("made", node, node)


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def _is_bare_super(node: Any) -> bool:
    return isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
