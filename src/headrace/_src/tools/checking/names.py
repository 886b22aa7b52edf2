"""Follows a file's names, through imports and assignments, to the parts of Headrace they mean."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import headrace
from headrace._src.namespaces import NEAR_SPELLING, Namespace, explain_missing, is_offered

_ROOTS = {"tensorflow": [], "headrace": [], "keras": ["keras"]}  # Each one's path under `tf`.
_ADD_ONS = re.compile(r"tensorflow_(?!datasets$)\w+|tf_(keras|agents|slim)")
_OTHERWISE = "Compose it from other ops, or call a library through `tf.numpy_function`."


class Known(NamedTuple):
    """An object of Headrace's, and the user's way to it. A class stands for its instances too."""

    item: Any
    path: str


class Missing(NamedTuple):
    path: str
    advice: str


class Local(NamedTuple):
    """A module of the project, which may pass TensorFlow's names on."""

    name: str


Meaning = Known | Missing | Local | None
Scope = dict[str, Meaning]
TF = Known(headrace, "tf")


def attribute_of(owner: Known, name: str) -> Meaning:
    path, item = f"{owner.path}.{name}", owner.item
    is_module = isinstance(item, ModuleType)
    if name.startswith("_") and not is_module:
        return None
    try:
        if not isinstance(item, Namespace) or is_offered(item, name) or name.startswith("__"):
            found = getattr(item, name)
            return TF if found is headrace else Known(found, path)
    except (AttributeError, ImportError):
        pass
    if path.startswith("tf.keras."):
        return Missing(path, "Keras 3 does not have it, under TensorFlow either.")
    if is_module:
        return Missing(path, explain_missing(item, name).partition(". ")[2] or _OTHERWISE)
    return Missing(path, _nearest(name, dir(item)) or _OTHERWISE)


def _nearest(name: str, names: list[str]) -> str:
    import difflib

    offered = [x for x in names if not x.startswith("_")]
    similar = difflib.get_close_matches(name, offered, n=2, cutoff=NEAR_SPELLING)
    return f"Did you mean {' or '.join(f'`{x}`' for x in similar)}?" if similar else ""


def _result_of(callee: Known) -> Known | None:
    """Datasets are followed, as their methods are most of `tf.data`."""
    dataset = headrace.data.Dataset
    returns = getattr(callee.item, "__annotations__", {}).get("return")
    if returns == "Dataset" or (isinstance(callee.item, type) and issubclass(callee.item, dataset)):
        return Known(dataset, "tf.data.Dataset")
    return None


def _unknown_keywords(callee: Known, call: ast.Call) -> list[tuple[ast.keyword, Missing]]:
    try:
        parameters = inspect.signature(callee.item).parameters
    except (TypeError, ValueError):
        return []
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return []
    names = [name for name in parameters if name != "self"]
    usage = f"It takes {', '.join(f'`{name}`' for name in names) or 'no arguments'}."
    return [
        (given, Missing(f"{callee.path}({given.arg}=)", _nearest(given.arg, names) or usage))
        for given in call.keywords
        if given.arg and given.arg not in parameters
    ]


class NameFinder(ast.NodeVisitor):
    """Visits statements in order, and function bodies after the code around them.

    `exports_of(module)` gives the global scope of a module of the project, or None.
    """

    def __init__(self, package: str, exports_of: Callable[[str], Scope | None]) -> None:
        self.globals: Scope = {}
        self.found: list[tuple[Any, int, Missing]] = []  # With the `piece` and the line of each.
        self.imports: list[str] = []  # What may be modules of the project.
        self.piece: Any = None
        self._package, self._exports_of = package, exports_of
        self._scopes = [self.globals]
        self._bodies: list[tuple[Any, list[Scope], list[Any]]] = []

    def read_bodies(self) -> None:
        while self._bodies:
            self.piece, self._scopes, body = self._bodies.pop(0)
            for node in body:
                self.visit(node)

    def _report(self, line: int, meaning: Meaning) -> None:
        if isinstance(meaning, Missing):
            self.found.append((self.piece, line, meaning))

    def _lookup(self, name: str) -> Meaning:
        return next((scope[name] for scope in reversed(self._scopes) if name in scope), None)

    def _attribute(self, owner: Meaning, name: str) -> Meaning:
        if isinstance(owner, Missing):
            return owner._replace(path=f"{owner.path}.{name}")
        if isinstance(owner, Local):
            exports = self._exports_of(owner.name) or {}
            return exports[name] if name in exports else Local(f"{owner.name}.{name}")
        return attribute_of(owner, name) if owner else None

    def _module(self, dotted: str) -> Meaning:
        top, *rest = dotted.split(".")
        meaning: Meaning = TF if top in _ROOTS else Local(top)
        rest = [*_ROOTS.get(top, ()), *rest]
        if _ADD_ONS.fullmatch(top) and self._exports_of(top) is None:
            meaning = Missing(top, "This package is built on TensorFlow itself. Do without it.")
        for name in rest:
            meaning = self._attribute(meaning, name)
        self._note_import(meaning)
        return meaning

    def _note_import(self, meaning: Meaning) -> None:
        if isinstance(meaning, Local):
            self.imports.append(meaning.name)

    def _meaning(self, node: ast.expr) -> Meaning:
        """It reports what is missing inside the expression, but not the expression itself."""
        if isinstance(node, ast.Name):
            return self._lookup(node.id)
        if isinstance(node, ast.Attribute):
            return self._attribute(self._meaning(node.value), node.attr)
        if isinstance(node, ast.Call):
            return self._call(node)
        self.visit(node)
        return None

    def _use(self, node: ast.expr) -> Meaning:
        meaning = self._meaning(node)
        self._report(node.end_lineno or node.lineno, meaning)
        return meaning

    def _call(self, node: ast.Call) -> Meaning:
        callee = self._use(node.func)
        given = [self._use(x) for x in (*node.args, *(keyword.value for keyword in node.keywords))]
        if isinstance(callee, Known):
            for keyword, missing in _unknown_keywords(callee, node):
                self._report(keyword.lineno, missing)
            return _result_of(callee)
        if isinstance(node.func, ast.Name) and node.func.id == "getattr" and len(node.args) == 2:
            name = getattr(node.args[1], "value", None)
            return self._attribute(given[0], name) if isinstance(name, str) else None
        return None

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._use(node)
        else:
            self._scopes[-1][node.id] = None

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._use(node if isinstance(node.ctx, ast.Load) else node.value)

    def visit_Call(self, node: ast.Call) -> None:
        self._use(node)

    def _assign(self, targets: list[ast.expr], value: ast.expr | None) -> None:
        meaning = self._use(value) if value else None
        for target in targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self._scopes[-1][target.id] = meaning

    def visit_Assign(self, node: ast.Assign) -> None:
        self._assign(node.targets, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._assign([node.target], node.value)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        """`except ImportError: tf = None` does not change what `tf` means elsewhere."""
        before = {name: meaning for name, meaning in self._scopes[-1].items() if meaning}
        self.generic_visit(node)
        self._scopes[-1].update(before)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            meaning, top = self._module(alias.name), alias.name.partition(".")[0]
            self._report(alias.lineno, meaning)
            self._scopes[-1][alias.asname or top] = meaning if alias.asname else self._module(top)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module(node.module or "")
        if node.level:
            above = self._package.split(".")[: 1 - node.level or None]
            module = Local(".".join(filter(None, [*above, node.module])))
        for alias in node.names:
            if alias.name == "*":
                self._report(alias.lineno, module)
                self._scopes[-1].update(self._everything_in(module))
            else:
                meaning = self._attribute(module, alias.name)
                self._note_import(meaning)
                self._report(alias.lineno, meaning)
                self._scopes[-1][alias.asname or alias.name] = meaning

    def _everything_in(self, module: Meaning) -> Scope:
        if isinstance(module, Known):
            return {
                name: attribute_of(module, name) for name in getattr(module.item, "__all__", ())
            }
        return (self._exports_of(module.name) if isinstance(module, Local) else None) or {}

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        given, own = node.args, Scope()
        for outer in (*getattr(node, "decorator_list", ()), *given.defaults, *given.kw_defaults):
            if outer:
                self.visit(outer)
        for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg):
            if each:
                kind = each.annotation and self._use(each.annotation)
                is_class = isinstance(kind, Known) and isinstance(kind.item, type)
                own[each.arg] = _result_of(kind) if isinstance(kind, Known) and is_class else None
        if not isinstance(node, ast.Lambda):
            self._scopes[-1][node.name] = None
        body = node.body if isinstance(node.body, list) else [node.body]
        around = [scope for scope in self._scopes if "__qualname__" not in scope]
        self._bodies.append((self.piece, [*around, own], body))

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def _in_own_scope(self, scope: Scope, nodes: list[Any]) -> None:
        self._scopes = [*self._scopes, scope]
        for node in nodes:
            self.visit(node)
        self._scopes = self._scopes[:-1]

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        for outer in (*node.decorator_list, *node.bases, *node.keywords):
            self.visit(outer)
        self._in_own_scope({"__qualname__": None}, node.body)  # Its methods do not see it.
        self._scopes[-1][node.name] = None

    def _comprehension(self, node: Any) -> None:
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        clauses = [part for each in node.generators for part in (each.iter, each.target, *each.ifs)]
        self._in_own_scope({}, [*clauses, *parts])

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension
