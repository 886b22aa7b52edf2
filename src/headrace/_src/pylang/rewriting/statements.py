"""Rewrites the statements of one function.

Each branch and loop body becomes a nested function that shares the function's variables, so the
protocol can run it, or trace it and then read and replace those variables through its cells.
`break`, `continue` and `return` set flags, and whatever they would skip is guarded by them.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from headrace._src.pylang.rewriting import build
from headrace._src.pylang.rewriting.analysis import (
    Facts,
    Liveness,
    Sizes,
    facts_of,
    falls_through,
    forget_facts,
    is_endless,
)
from headrace._src.pylang.rewriting.expressions import Expressions
from headrace._src.pylang.rewriting.names import RESULT
from headrace._src.pylang.rewriting.normalize import PatternTest, normalized
from headrace._src.pylang.rewriting.source import parameters_of

_RETURNED = "returned__"
Block = list[ast.stmt]


class _Context(NamedTuple):
    flags: dict[type, str]  # The flag that each kind of jump sets here. The rest stay jumps.
    needed: frozenset[str] = frozenset()  # The flags that something later reads.
    caught: str | None = None  # The variable that holds the exception being handled.

    def needing(self, flags: Iterable[str]) -> _Context:
        return self._replace(needed=self.needed.union(flags))


class FunctionRewriter:
    """Rewrites a definition in place. `owner` is the class around it, if any."""

    def __init__(self, definition: ast.FunctionDef, owner: str | None, has_super: bool) -> None:
        self._definition, self._owner, self._has_super = definition, owner, has_super
        self._numbers = itertools.count()
        self._generated = {RESULT, _RETURNED}

    def rewrite(self) -> ast.FunctionDef:
        node = self._definition
        if falls_through(node.body):
            node.body.append(build.placed(ast.Return(None), node.body[-1]))
        body = normalized(node.body, self._fresh)
        self._facts = facts = Facts(body)
        self._live = Liveness(body)
        parameters = [parameter.arg for parameter in parameters_of(node)]
        receiver = parameters[0] if parameters and self._has_super else None
        self._expressions = Expressions(receiver, Sizes(body))
        self._lowers_jumps = not facts.pinned and not _jumps_from_finally(body)

        early = any(ast.Return in facts_of(s).exits for s in body if not isinstance(s, ast.Return))
        lowers_return = early and self._lowers_jumps
        body = self._block(body, _Context({ast.Return: _RETURNED} if lowers_return else {}))
        if lowers_return:
            result = build.call("peek", node, build.name(RESULT, node))
            body = [
                build.assign(RESULT, build.member("NOTHING", node), node),
                self._set(_RETURNED, False, node),
                *body,
                build.placed(ast.Return(result), node),
            ]
        own = facts.binds - facts.globals - facts.nonlocals - set(parameters)
        declared = [build.declare(name, node) for name in sorted(own | self._generated)]
        docstring = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
        node.body = [*docstring, *self._scope(facts.nonlocals, node), *declared, *body]
        return node

    def _fresh(self, stem: str) -> str:
        name = f"{stem}{next(self._numbers)}__"
        self._generated.add(name)
        return name

    def _set(self, flag: str, value: bool, at: ast.AST) -> ast.stmt:
        return build.assign(flag, build.constant(value, at), at)

    def _scope(self, shared: Iterable[str], at: ast.AST) -> Block:
        declarations = (ast.Global(sorted(self._facts.globals)), ast.Nonlocal(sorted(shared)))
        return [build.placed(node, at) for node in declarations if node.names]

    def _names(self, names: Iterable[str], at: ast.AST) -> ast.expr:
        return build.constant(tuple(sorted(map(self._mangled, names))), at)

    def _mangled(self, name: str) -> str:
        owner = (self._owner or "").lstrip("_")
        private = owner and name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if private else name

    def _flags_of(self, facts: Facts, context: _Context) -> list[str]:
        return [flag for kind, flag in context.flags.items() if kind in facts.exits]

    def _state(self, facts: Facts, live: Iterable[str], context: _Context) -> set[str]:
        """The function's own variables that a block may change and something later may read."""
        flags = self._flags_of(facts, context)
        names = facts.binds.intersection(live) - self._facts.globals - self._facts.nonlocals
        return (
            names | context.needed.intersection(flags) | ({RESULT} if _RETURNED in flags else set())
        )

    def _function(
        self, out: Block, body: Block, facts: Facts, context: _Context, *parameters: str
    ) -> ast.expr:
        """Defines a block as a function at the end of `out`, and returns the name of that."""
        at = body[0]
        flags = self._flags_of(facts, context)
        shared = (facts.binds - self._facts.globals).union(flags)
        shared.update(_assigned_directly(body) & self._generated)
        if _RETURNED in flags:
            shared.add(RESULT)
        name = f"block{next(self._numbers)}__"
        out.append(build.function(name, parameters, self._scope(shared, at) + body, at))
        return build.name(name, at)

    def _branch(self, out: Block, block: Block, context: _Context, at: ast.AST) -> ast.expr:
        if not block:
            return build.constant(None, at)
        return self._function(out, self._block(block, context), Facts(block), context)

    def _block(self, block: Block, context: _Context) -> Block:
        out: Block = []
        for place, statement in enumerate(block):
            flags = self._flags_of(facts_of(statement), context)
            rest = block[place + 1 :]
            if flags and rest:
                out += self._statement(statement, context.needing(flags))
                live = self._live.after_block[statement]
                return out + self._unless(flags, rest, live, context)
            out += self._statement(statement, context)
        return out or [build.placed(ast.Pass(), self._definition)]

    def _unless(
        self, flags: Sequence[str], block: Block, live: Iterable[str], context: _Context
    ) -> Block:
        """Runs a block if no jump has been made."""
        if not flags:
            return self._block(block, context)
        out: Block = []
        at = block[0]
        body = self._branch(out, block, context, at)
        state = self._names(self._state(Facts(block), live, context), at)
        raised = build.group([build.name(flag, at) for flag in flags], at)
        return [*out, build.perform("unless", at, raised, self._names(flags, at), body, state)]

    def _statement(self, node: ast.stmt, context: _Context) -> Block:
        facts = facts_of(node)
        if isinstance(node, ast.If | ast.While | ast.For | ast.Try):
            if facts.pinned or facts.exits - context.flags.keys():
                return self._native(node, context)
            if not self._lowers_jumps and isinstance(node, ast.While | ast.For):
                if Facts(node.body).exits:
                    return self._native(node, context)
        match node:
            case ast.If():
                return self._if(node, context)
            case ast.While() | ast.For():
                return self._loop(node, context)
            case ast.Try():
                return self._try(node, context)
            case ast.With():
                for item in map(self._expressions.visit, node.items):
                    item.context_expr = build.call("entered", node, item.context_expr)
                node.body = self._block(node.body, context)
                return [node]
            case ast.Return() | ast.Break() | ast.Continue():
                return self._jump(node, context)
            case ast.Global() | ast.Nonlocal():
                return []
        outer = sorted(facts.binds & (self._facts.globals | self._facts.nonlocals))
        notices = [
            build.perform(
                "rebinding",
                node,
                self._expressions.place(name, node),
                build.constant(name in facts.reads, node),
            )
            for name in outer
        ]
        return notices + self._simple(node, context)

    def _simple(self, node: ast.stmt, context: _Context) -> Block:
        expressions = self._expressions
        match node:
            case ast.Assign():
                is_named = all(isinstance(target, ast.Name) for target in node.targets)
                node.value = (expressions.held if is_named else expressions.moved)(node.value)
                if len(node.targets) == 1:
                    node.value = expressions.assigned(node.targets[0], node.value)
                node.targets = [expressions.visit(target) for target in node.targets]
            case ast.AnnAssign(value=None):
                return []
            case ast.AnnAssign(value=ast.expr() as value):
                return [
                    build.assign(expressions.visit(node.target), expressions.moved(value), node)
                ]
            case ast.AugAssign(target=ast.Name(id=name)):
                result = expressions.operation(node, build.name(name, node), node.value, "i")
                return [build.assign(name, result, node)]
            case ast.Assert():
                text = node.msg
                message = [expressions.deferred(text) or build.thunk(text)] if text else []
                check = build.perform("assert_", node, expressions.test(node.test), *message)
                return [build.placed(ast.If(build.name("__debug__", node), [check], []), node)]
            case ast.Raise(exc=None) if context.caught:
                return [build.perform("reraise", node, build.name(context.caught, node))]
            case ast.Raise(exc=ast.Call() as made) if thunk := expressions.deferred(made):
                node.exc = build.call("exception", node, thunk)
                node.cause = node.cause and expressions.visit(node.cause)
            case ast.AugAssign(target=ast.Subscript() as target):
                expressions.generic_visit(node)
                target.value.args.append(build.constant(True, node))  # type: ignore[attr-defined]
            case ast.FunctionDef():
                expressions.visit_defaults(node.args)
                is_later = _converts_later(node)
                node.decorator_list = [
                    build.call("call", x, expressions.visit(x)) for x in node.decorator_list
                ]
                if not is_later:
                    forget_facts(node.body)
                    FunctionRewriter(node, self._owner, self._has_super).rewrite()
            case PatternTest():
                classes = any(isinstance(x, ast.MatchClass) for x in ast.walk(node.match))
                if getattr(node.match.cases[0].pattern, "pattern", True) is not None:
                    given = expressions.moved(node.match.subject), build.constant(classes, node)
                    node.match.subject = build.call("subject", node, *given)
                return [node.match]
            case ast.Expr(value=ast.Call()):
                return [build.perform("discarded", node, expressions.visit(node.value))]
            case ast.Expr() | ast.AugAssign() | ast.Raise() | ast.Delete():
                expressions.generic_visit(node)
            case ast.ClassDef():  # It stays as it is: its methods convert when they are called.
                names = [build.name(name, node) for name in sorted(facts_of(node).reads)]
                return [
                    build.perform("defining", node, build.thunk(build.group(names, node))),
                    node,
                ]
        return [node]

    def _jump(self, node: ast.Return | ast.Break | ast.Continue, context: _Context) -> Block:
        out: Block = []
        flag = context.flags.get(type(node))
        if isinstance(node, ast.Return):
            node.value = self._expressions.returned(node.value or build.constant(None, node))
            out.append(build.assign(RESULT, node.value, node))
        if flag is None:
            return [node]
        return [*out, self._set(flag, True, node)] if flag in context.needed else out

    def _native(self, node: ast.If | ast.While | ast.For | ast.Try, context: _Context) -> Block:
        """Leaves to Python a statement that cannot move to another frame."""
        if isinstance(node, ast.For):
            node.iter = build.call("unstaged", node, self._expressions.visit(node.iter))
        elif not isinstance(node, ast.Try):
            node.test = build.call("decided", node, self._expressions.test(node.test))
        context = context._replace(caught=None) if isinstance(node, ast.Try) else context
        for owner in (node, *getattr(node, "handlers", ())):
            for field in ("body", "orelse", "finalbody"):
                if getattr(owner, field, None):
                    setattr(owner, field, self._block(getattr(owner, field), context))
        return [node]

    def _if(self, node: ast.If, context: _Context) -> Block:
        out: Block = []
        facts = Facts(node.body + node.orelse)
        branches = [self._branch(out, block, context, node) for block in (node.body, node.orelse)]
        state = self._names(self._state(facts, self._live.after[node], context), node)
        return [
            *out,
            build.perform("if_", node, self._expressions.test(node.test), *branches, state),
        ]

    def _loop(self, node: ast.While | ast.For, context: _Context) -> Block:
        out: Block = []
        facts = Facts([node.test if isinstance(node, ast.While) else node.target, *node.body])
        flags: dict[type, str] = {k: v for k, v in context.flags.items() if k is ast.Return}
        for kind in (ast.Break, ast.Continue):
            if kind in facts.exits:
                flags[kind] = self._fresh(kind.__name__.lower())
        stops = [flags[kind] for kind in (ast.Break, ast.Return) if kind in facts.exits]
        inner = _Context(flags, frozenset(stops), context.caught)

        start = [self._set(flags[ast.Continue], False, node)] if ast.Continue in flags else []
        if ast.Break in flags:
            out.append(self._set(flags[ast.Break], False, node))
        if isinstance(node, ast.For):
            item = self._expressions.assigned(node.target, build.name("item__", node))
            target = self._expressions.visit(node.target)
            start.append(build.assign(target, item, node))
            function, parameters = "for_", ["item__"]
            header = self._expressions.iterated(node.iter)
        else:
            function, parameters = "while_", []
            test = self._expressions.test(node.test)
            header = build.constant(None, node) if is_endless(node) else build.thunk(test)
        statements = start + self._block(node.body, inner)
        body = self._function(out, statements, facts, inner, *parameters)
        state = self._state(facts, self._live.after[node], inner)
        read = state & (self._live.in_body[node] | facts.maybe)
        names = [self._names(group, node) for group in (state, read, stops)]
        out.append(build.perform(function, node, header, body, *names))
        if node.orelse and not is_endless(node):
            out += self._unless(stops, node.orelse, self._live.after[node], context)
        return out

    def _try(self, node: ast.Try, context: _Context) -> Block:
        out: Block = []
        facts = facts_of(node)
        flags = self._flags_of(Facts(node.body), context) if node.orelse else []
        state = self._state(facts, self._live.in_body[node], context.needing(flags))
        body = self._branch(out, node.body, context.needing(flags), node)
        handlers = [self._handler(out, handler, context) for handler in node.handlers]
        orelse = build.constant(None, node)
        if node.orelse:
            guarded = self._unless(flags, node.orelse, self._live.in_body[node], context)
            orelse = self._function(out, guarded, Facts(node.orelse), context)
        final = self._branch(out, node.finalbody, context, node)
        parts = (body, build.group(handlers, node), orelse, final, self._names(state, node))
        return [*out, build.perform("try_", node, *parts)]

    def _handler(self, out: Block, node: ast.ExceptHandler, context: _Context) -> ast.expr:
        caught = f"caught{next(self._numbers)}__"
        facts = Facts([node])
        start = [build.assign(node.name, build.name(caught, node), node)] if node.name else []
        statements = start + self._block(node.body, context._replace(caught=caught))
        classes = node.type or build.name("BaseException", node)
        body = self._function(out, statements, facts, context, caught)
        return build.group([build.thunk(self._expressions.visit(classes)), body], node)


def _converts_later(node: ast.FunctionDef) -> bool:
    """A nested generator is left for its calls to convert, which may want it inverted."""
    if any("do_not_convert" in ast.dump(decorator) for decorator in node.decorator_list):
        return True
    return any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))


def _assigned_directly(body: Block) -> set[str]:
    """The names that rewritten statements assign outside any nested function."""
    names: set[str] = set()
    for node in body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            names.add(node.targets[0].id)
        elif isinstance(node, ast.With):
            names |= _assigned_directly(node.body)
    return names


def _jumps_from_finally(block: Block) -> bool:
    """Such a jump cancels another, which flags cannot express."""
    for node in block:
        if isinstance(node, ast.Try) and Facts(node.finalbody).exits:
            return True
        if isinstance(node, ast.If | ast.While | ast.For | ast.With | ast.Try):
            owners = (node, *getattr(node, "handlers", ()))
            fields = ("body", "orelse", "finalbody")
            if any(_jumps_from_finally(getattr(o, f, [])) for o in owners for f in fields):
                return True
    return False
