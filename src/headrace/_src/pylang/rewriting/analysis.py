"""What statements read, bind and leave by, and which names are still needed after each."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

Names = frozenset[str]
NONE: Names = frozenset()
_CLOSURES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
_FRAME_READERS = frozenset({"locals", "vars", "eval", "exec", "dir"})
_LEAVES = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop, ast.unaryop, ast.boolop)


class Facts:
    """What some syntax does in its own scope."""

    __slots__ = ("binds", "captures", "exits", "globals", "maybe", "nonlocals", "pinned", "reads")

    def __init__(self, nodes: Iterable[ast.AST | None] = ()) -> None:
        self.reads: set[str] = set()
        self.binds: set[str] = set()
        self.maybe: set[str] = set()  # Those of `binds` that a short circuit might skip.
        self.captures: set[str] = set()  # Read by a closure, and so at any later time.
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.exits: set[type] = set()  # Of `Return`, `Break` and `Continue`, those that leave it.
        self.pinned = False  # Whether it only works in its own frame, as `yield` does.
        for node in nodes:
            if node is not None:
                self._add(node)

    def _add(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Store):
                self.reads.add(node.id)
            if not isinstance(node.ctx, ast.Load):
                self.binds.add(node.id)
        elif isinstance(node, ast.stmt):
            self._merge(facts_of(node))
        elif not isinstance(node, _LEAVES):
            self._add_parts(node)

    def _merge(self, other: Facts) -> None:
        self.reads |= other.reads
        self.binds |= other.binds
        self.maybe |= other.maybe
        self.captures |= other.captures
        self.globals |= other.globals
        self.nonlocals |= other.nonlocals
        self.exits |= other.exits
        self.pinned |= other.pinned

    def _add_parts(self, node: ast.AST) -> None:
        if isinstance(node, _CLOSURES + _COMPREHENSIONS):
            self._add_scope(node)
            return
        for child in ast.iter_child_nodes(node):
            self._add(child)
        match node:
            case ast.Call(func=ast.Name(id=callee)) if callee in _FRAME_READERS:
                self.pinned |= callee in ("eval", "exec") or not node.args
            case ast.Yield() | ast.YieldFrom() | ast.Await() | ast.TryStar():
                self.pinned = True
            case ast.Return() | ast.Break() | ast.Continue():
                self.exits.add(type(node))
            case ast.For() | ast.While():
                self.exits &= {ast.Return, *Facts(node.orelse).exits}
            case ast.AugAssign(target=ast.Name(id=target)):
                self.reads.add(target)
            case ast.AnnAssign(target=ast.Name(id=target), value=None):
                self.maybe.add(target)
            case ast.NamedExpr():
                self.maybe.add(node.target.id)
            case ast.alias():
                self.binds.add(node.asname or node.name.partition(".")[0])
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
                self.binds.add(node.name)
            case ast.MatchMapping() if node.rest:
                self.binds.add(node.rest)
            case ast.Global():
                self.globals.update(node.names)
            case ast.Nonlocal():
                self.nonlocals.update(node.names)

    def _add_scope(self, node: Any) -> None:
        inner = Facts(ast.iter_child_nodes(node))
        free = inner.reads | inner.nonlocals
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            outside = Facts([node.args, *getattr(node, "decorator_list", ())])
            own = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
            free -= (own | inner.binds) - inner.nonlocals
            self.reads |= outside.reads
        self.reads |= free
        self.captures |= free if isinstance(node, _CLOSURES) else inner.captures
        if isinstance(node, ast.stmt):
            self.binds.add(node.name)  # type: ignore[attr-defined]
        elif not isinstance(node, ast.Lambda):
            self.binds |= inner.maybe
            self.maybe |= inner.maybe
            self.pinned |= inner.pinned


def facts_of(statement: Any) -> Facts:
    """Kept on the node, so they describe the statement as it was before it was rewritten."""
    if not hasattr(statement, "facts"):
        statement.facts = Facts()
        statement.facts._add_parts(statement)
    return statement.facts


def forget_facts(block: Sequence[ast.stmt]) -> None:
    """For a nested function, whose statements are about to be moved."""
    for statement in block:
        for node in ast.walk(statement):
            vars(node).pop("facts", None)


def is_endless(loop: ast.stmt) -> bool:
    """Whether it is `while True`."""
    test = loop.test if isinstance(loop, ast.While) else None
    return isinstance(test, ast.Constant) and bool(test.value)


def falls_through(block: Sequence[ast.stmt]) -> bool:
    """Whether control might reach the end of a block."""
    match block[-1] if block else None:
        case ast.Return() | ast.Break() | ast.Continue() | ast.Raise():
            return False
        case ast.If(body=body, orelse=orelse):
            return falls_through(body) or falls_through(orelse)
        case ast.While(body=body) as loop if is_endless(loop):
            return any(map(_breaks, body))
        case ast.Try(body=body, orelse=orelse, handlers=handlers):
            return falls_through(body + orelse) or any(falls_through(h.body) for h in handlers)
    return True


def _breaks(node: ast.AST) -> bool:
    """Asks no `Facts`, which must not be kept while statements are still being moved."""
    if isinstance(node, ast.For | ast.While):
        return any(map(_breaks, node.orelse))
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return isinstance(node, ast.Break) or any(map(_breaks, inner))


class Targets(NamedTuple):
    """The names that are needed where each kind of jump lands."""

    on_break: Names = NONE
    on_continue: Names = NONE
    always: Names = NONE  # By closures, and by the handlers that any statement might jump to.


class Liveness:
    """For each statement, the names whose values may be read later."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}  # Once it ends or jumps. Of a loop: at its head.
        self.after_block: dict[ast.stmt, Names] = {}  # Once those after it in its block do.
        self.in_body: dict[ast.stmt, Names] = {}  # At the start of a loop's body.
        self._block(body, NONE, Targets(always=frozenset(Facts(body).captures)))

    def _block(self, block: Sequence[ast.stmt], live: Names, targets: Targets) -> Names:
        at_end = live | targets.always
        for statement in reversed(block):
            exits = facts_of(statement).exits
            landing = targets.always.union(
                targets.on_break if ast.Break in exits else NONE,
                targets.on_continue if ast.Continue in exits else NONE,
            )
            self.after[statement] = live | landing
            self.after_block[statement] = at_end
            at_end |= landing
            live = self._before(statement, live, targets) | targets.always
        return live

    def _before(self, node: ast.stmt, live: Names, targets: Targets) -> Names:
        match node:
            case ast.If():
                either = [self._block(block, live, targets) for block in (node.body, node.orelse)]
                return NONE.union(Facts([node.test]).reads, *either)
            case ast.While() | ast.For():
                return self._before_loop(node, live, targets)
            case ast.Try():
                return self._before_try(node, live, targets)
            case ast.With():
                items = Facts(node.items)
                inside = self._block(node.body, live, targets)
                return (inside - (items.binds - items.maybe)) | items.reads
            case ast.Break():
                return targets.on_break
            case ast.Continue():
                return targets.on_continue
            case ast.Return() | ast.Raise():
                live = NONE
        facts = facts_of(node)
        return (live - (facts.binds - facts.maybe)) | facts.reads

    def _before_loop(self, node: ast.While | ast.For, live: Names, targets: Targets) -> Names:
        header = Facts([node.test if isinstance(node, ast.While) else node.target])
        head = NONE if is_endless(node) else self._block(node.orelse, live, targets)
        for _ in range(2):  # The second round sees what the next iteration reads.
            inside = self._block(node.body, head, Targets(live, head, targets.always))
            if isinstance(node, ast.For):
                inside -= header.binds
            head = head | inside | header.reads
        self.in_body[node] = inside | header.reads | targets.always
        self.after[node] |= head
        return head | Facts([node.iter]).reads if isinstance(node, ast.For) else head

    def _before_try(self, node: ast.Try, live: Names, targets: Targets) -> Names:
        final = self._block(node.finalbody, self.after[node], targets)
        if node.finalbody:
            targets = targets._replace(always=targets.always | Facts(node.finalbody).reads)
            live = final
        caught = NONE.union(
            *(self._block(h.body, live, targets) | Facts([h.type]).reads for h in node.handlers)
        )
        live = self._block(node.orelse, live, targets)
        self.in_body[node] = caught | live | self.after[node] | targets.always
        return self._block(node.body, live, targets._replace(always=targets.always | caught))


class Sizes:
    """Tells which expressions of a function read a tensor's static shape, by the look of them."""

    def __init__(self, body: Sequence[ast.stmt] = ()) -> None:
        self._shapes: set[str] = set()
        self._dimensions: set[str] = set()
        for node in (inner for statement in body for inner in ast.walk(statement)):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)]) if self.is_dimension(node.value):
                    self._dimensions.add(name)
                case ast.Assign(targets=[ast.Name(id=name)]) if self._is_shape(node.value):
                    self._shapes.add(name)
                case (
                    ast.For(target=ast.Name(id=name)) | ast.comprehension(target=ast.Name(id=name))
                ):
                    self._dimensions |= {name} if self._is_shape(node.iter) else set()
                case ast.Assign(targets=[ast.Tuple(elts=parts)]) if self._is_shape(node.value):
                    self._dimensions |= {part.id for part in parts if isinstance(part, ast.Name)}

    def _is_shape(self, node: ast.expr) -> bool:
        match node:
            case ast.Attribute(attr="shape") | ast.Call(func=ast.Attribute(attr="get_shape")):
                return True
            case ast.Call(func=ast.Attribute(attr="as_list" | "shape")):
                return True
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value="shape"), *_]):
                return True
            case ast.Subscript(slice=ast.Slice()):
                return self._is_shape(node.value)
            case ast.Name():
                return node.id in self._shapes or node.id.endswith("shape")
        return False

    def is_dimension(self, node: ast.AST) -> bool:
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        match node:
            case ast.Name():
                return node.id in self._dimensions
            case ast.Subscript() if not isinstance(node.slice, ast.Slice):
                return self._is_shape(node.value)
            case ast.Attribute(attr="rank" | "ndims") | ast.Attribute(attr="ndim"):
                return node.attr == "ndim" or self._is_shape(node.value)
            case ast.Call(func=ast.Attribute(attr="num_elements")):
                return True
        return False
