"""Turns the source of a kernel into instructions.

Expressions are evaluated by Python's own operators: on constants they fold, and on `Val`s they
emit code. So only names, control flow and memory need rules here.
"""

from __future__ import annotations

import ast
import builtins
import collections
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.kernel.code import Code, Variable
from headrace._src.kernel.subset import Kernel
from headrace._src.kernel.types import BOOL, FLOAT, INT, Kind, fields_of, kind_of
from headrace._src.kernel.values import Val

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.Pow: operator.pow},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_},
    ast.IsNot: operator.is_not,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.In: lambda item, items: functools.reduce(operator.or_, [item == x for x in items]),
    ast.NotIn: lambda item, items: functools.reduce(operator.and_, [item != x for x in items]),
}
_BUILTINS: dict[Any, Any] = {
    min: lambda *items: functools.reduce(lambda a, b: _select(b < a, b, a), items),
    max: lambda *items: functools.reduce(lambda a, b: _select(b > a, b, a), items),
    abs: lambda x: x.intrinsic("fabs") if x.type.kind == "f" else (x < 0).select(-x, x),
    int: lambda x: x.to(INT),
    float: lambda x: x.to(FLOAT),
    bool: lambda x: x.to(BOOL),
}


def _select(condition: Any, a: Any, b: Any) -> Any:
    return condition.select(a, b) if isinstance(condition, Val) else a if condition else b


def _widened(value: Any) -> Any:
    is_narrow = isinstance(value, Val) and value.type.kind in "iu" and value.type.bits < 64
    return value.to(INT) if is_narrow and value.type.lanes == 1 else value


@functools.cache
def _definitions(module_name: str) -> dict[str, ast.FunctionDef]:
    nodes = ast.parse(inspect.getsource(sys.modules[module_name])).body
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


@functools.cache
def _mutable_names(function: ast.FunctionDef) -> frozenset[str]:
    """Those that need a variable: all but the ones set once, and used only in the same block."""
    stores: dict[str, list[tuple[int, int]]] = collections.defaultdict(list)
    loads: dict[str, list[int]] = collections.defaultdict(list)
    for argument in function.args.args:
        stores[argument.arg].append((function.lineno, function.end_lineno or 0))
    pending: list[tuple[Any, Any]] = [(function, 0)]
    while pending:
        node, block_end = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            stores[node.id].append((node.lineno, block_end))
        elif isinstance(node, ast.Name):
            loads[node.id].append(node.lineno)
        else:
            for name, part in vars(node).items():
                items = part if isinstance(part, list) else [part]
                is_block = name in ("body", "orelse") and isinstance(part, list) and part
                end = part[-1].end_lineno if is_block else block_end
                end = node.end_lineno if isinstance(node, ast.For) and name == "target" else end
                pending += [(item, end) for item in items if isinstance(item, ast.AST)]
    return frozenset(
        name
        for name, ((first, last), *others) in stores.items()
        if others or not all(first <= line <= last for line in loads[name])
    )


def call(code: Code, callee: Any, *arguments: Any) -> Any:
    """Emits a call of a kernel of any mode."""
    if callee.mode == "intrinsic":
        return callee.function(code, *arguments)
    values = [
        argument if kind is None else code.value(argument, kind)
        for argument, kind in zip(arguments, callee.parameters.values(), strict=True)
    ]
    if callee.mode == "inline":
        return _widened(_Body(code, callee, values).expand())
    return _widened(code.call_symbol(callee.symbol, callee.returns, values))


def define(code: Code, kernel: Kernel) -> None:
    with code.define(kernel.symbol, kernel.returns, list(kernel.parameters.values())) as arguments:
        result = _Body(code, kernel, arguments).expand()
        if result is not None:
            code.give(result)


class _Body:
    def __init__(self, code: Code, kernel: Kernel, arguments: Sequence[Any]) -> None:
        self.code = code
        self.kernel = kernel
        self.node = _definitions(kernel.function.__module__)[kernel.function.__name__]
        self.names = dict(zip(kernel.parameters, map(_widened, arguments), strict=True))
        self.loops: list[tuple[Any, Any]] = []
        self.result: Variable | None = None
        self.exit: Any = None

    def expand(self) -> Any:
        body = self.node.body[1:] if ast.get_docstring(self.node, clean=False) else self.node.body
        if len(body) == 1 and isinstance(body[0], ast.Return) and body[0].value:
            return self.returned(body[0].value)
        for name, argument in self.names.items():
            if isinstance(argument, Val) and name in _mutable_names(self.node):
                self.names[name] = self.code.variable(argument)
        self.exit = self.code.label()
        self.run(body)
        self.code.continue_at(self.exit)
        return self.result and self.result.value

    def returned(self, node: ast.expr) -> Any:
        value, kind = self.value(node), self.kernel.returns
        return value if kind is None else self.code.value(value, kind)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            try:
                getattr(self, f"run_{type(node).__name__}")(node)
            except Exception as error:
                error.add_note(f"  in kernel {self.kernel.symbol}, line {node.lineno}")
                raise

    def run_Pass(self, node: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def run_Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        assert node.value is not None
        kind = kind_of(self.value(node.annotation))
        self.assign(node.target, self.code.value(self.value(node.value), kind))

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        combine = _OPERATORS[type(node.op)]
        if isinstance(node.target, ast.Name):
            self.assign(node.target, combine(self.value(node.target), self.value(node.value)))
        else:
            place, operand = self.place(node.target), self.value(node.value)
            place[0] = combine(_widened(place[0]), operand)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
        elif not isinstance(target, ast.Name):
            self.place(target)[0] = value
        elif isinstance(self.names.get(target.id), Variable):
            variable = self.names[target.id]
            if self.code.value(value).type.kind == "f" and variable.kind.kind != "f":
                raise TypeError(f"`{target.id}` was an integer, and cannot take a float.")
            variable.value = value
        elif target.id in _mutable_names(self.node):
            self.names[target.id] = self.code.variable(_widened(value))
        else:
            self.names[target.id] = self.code.value(_widened(value))

    def place(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return self.value(node.value).field(node.attr)
        assert isinstance(node, ast.Subscript)
        return self.value(node.value) + self.value(node.slice)

    def run_Return(self, node: ast.Return) -> None:
        if node.value is not None:
            value = self.code.value(self.returned(node.value))
            self.result = self.result or Variable(self.code, value.type)
            self.result.value = value
        self.code.jump(self.exit)

    def run_If(self, node: ast.If) -> None:
        test = self.value(node.test)
        if isinstance(test, Val):
            self.code.either(test, lambda: self.run(node.body), lambda: self.run(node.orelse))
        else:
            self.run(node.body if test else node.orelse)

    def repeat(self, test: Callable[[], Any], body: Sequence[ast.stmt]) -> None:
        head, inside, after = self.code.label(), self.code.label(), self.code.label()
        self.code.continue_at(head)
        self.code.branch(test(), inside, after)
        self.code.continue_at(inside)
        self.loops.append((head, after))
        self.run(body)
        self.loops.pop()
        self.code.jump(head)
        self.code.continue_at(after)

    def run_While(self, node: ast.While) -> None:
        assert not node.orelse
        self.repeat(lambda: self.value(node.test), node.body)

    def run_For(self, node: ast.For) -> None:
        assert not node.orelse
        if not (isinstance(node.iter, ast.Call) and self.value(node.iter.func) is range):
            assert isinstance(node.target, ast.Name)
            for item in self.value(node.iter):  # A constant sequence is unrolled.
                self.names[node.target.id] = item
                self.run(node.body)
            return
        bounds = [self.value(argument) for argument in node.iter.args]
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        counter = self.code.variable(self.code.value(start, INT))

        def advance() -> Any:
            index = counter.value
            counter.value = index + step
            self.assign(node.target, index)
            return index > stop if isinstance(step, int) and step < 0 else index < stop

        self.repeat(advance, node.body)

    def run_Continue(self, node: ast.Continue) -> None:
        self.code.jump(self.loops[-1][0])

    def run_Break(self, node: ast.Break) -> None:
        self.code.jump(self.loops[-1][1])

    def value(self, node: ast.expr) -> Any:
        return getattr(self, f"value_of_{type(node).__name__}")(node)

    def value_of_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def value_of_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(map(self.value, node.elts))

    def value_of_Name(self, node: ast.Name) -> Any:
        for scope in (self.names, self.kernel.function.__globals__, vars(builtins)):
            if node.id in scope:
                found = scope[node.id]
                return found.value if isinstance(found, Variable) else found
        raise NameError(node.id)

    def value_of_Attribute(self, node: ast.Attribute) -> Any:
        base = self.value(node.value)
        struct = base.type.target if isinstance(base, Val) else None
        if struct is not None and not isinstance(struct, Kind) and node.attr in fields_of(struct):
            return _widened(base.field(node.attr)[0])
        return getattr(base, node.attr)

    def value_of_Subscript(self, node: ast.Subscript) -> Any:
        return _widened(self.value(node.value)[self.value(node.slice)])

    def value_of_BinOp(self, node: ast.BinOp) -> Any:
        return _OPERATORS[type(node.op)](self.value(node.left), self.value(node.right))

    def value_of_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return ~operand.to(BOOL) if isinstance(operand, Val) else not operand
        return _OPERATORS[type(node.op)](operand)

    def value_of_Compare(self, node: ast.Compare) -> Any:
        operands = [self.value(operand) for operand in (node.left, *node.comparators)]
        pairs = zip(node.ops, operands, operands[1:], strict=False)
        return functools.reduce(operator.and_, [_OPERATORS[type(op)](a, b) for op, a, b in pairs])

    def value_of_BoolOp(self, node: ast.BoolOp, place: int = 0) -> Any:
        value, decides = self.value(node.values[place]), isinstance(node.op, ast.Or)
        if place + 1 == len(node.values):
            return value.to(BOOL) if isinstance(value, Val) else bool(value)
        if not isinstance(value, Val):
            return decides if bool(value) == decides else self.value_of_BoolOp(node, place + 1)
        goes_on = ~value.to(BOOL) if decides else value
        return self.code.either(
            goes_on, lambda: self.value_of_BoolOp(node, place + 1), lambda: decides
        )

    def value_of_IfExp(self, node: ast.IfExp) -> Any:
        test = self.value(node.test)
        if not isinstance(test, Val):
            return self.value(node.body if test else node.orelse)
        return self.code.either(
            test, lambda: self.value(node.body), lambda: self.value(node.orelse)
        )

    def value_of_Call(self, node: ast.Call) -> Any:
        assert not node.keywords, "kernels take arguments by position"
        callee, arguments = self.value(node.func), [self.value(a) for a in node.args]
        if isinstance(callee, Kernel):
            return call(self.code, callee, *arguments)
        if callee in _BUILTINS and any(isinstance(argument, Val) for argument in arguments):
            return _BUILTINS[callee](*arguments)
        return callee(*arguments)
