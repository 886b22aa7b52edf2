"""Finds the syntax tree of a code object, parsing as little of its file as will do."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import os
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from headrace._src.core.sites import IMPORTED_AT

Definition = ast.FunctionDef | ast.Lambda
_Point = tuple[int, int]
_SLACK_SECONDS = 0.05  # File times come from a coarser clock.

# What may complete the lines of a lambda: a statement, a link of a call chain, an argument.
_SURROUNDINGS = (("", ""), ("if 1:", ""), ("(_", ")"), ("_(", ")"))


def definition_of(code: CodeType, module_globals: dict[str, Any]) -> Definition | None:
    """A fresh tree with the file's own line numbers, or None if the source is gone or changed."""
    lines = _lines_of(code, module_globals)
    if len(lines) < code.co_firstlineno:
        return None
    find = _find_lambda if code.co_name == "<lambda>" else _find_def
    for text in _excerpts(code, lines):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Importing the file has already given them.
                tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        found = find(tree, code)
        if found is not None:
            return found if _agrees(found, code, text) else None
    return None


def _lines_of(code: CodeType, module_globals: dict[str, Any]) -> list[str]:
    """The file as it was when `code` was compiled, as far as that is still to be had."""
    name = code.co_filename
    remembered = linecache.getlines(name, module_globals)
    try:
        is_new = os.stat(name).st_ctime > IMPORTED_AT - _SLACK_SECONDS
    except OSError:
        return remembered
    if not is_new:
        return remembered
    linecache.checkcache(name)
    lines = linecache.getlines(name, module_globals)
    if any(word.startswith("@") for inner in _codes_in(code) for word in inner.co_names):
        return lines  # An import hook such as pytest's has rewritten it.
    wanted = _meaning(code)
    for version in (lines, remembered):
        found = _compiled("".join(version)).get((code.co_name, code.co_firstlineno), ())
        if wanted in map(_meaning, found):
            return version
    return []


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> dict[tuple[str, int], list[CodeType]]:
    found: dict[tuple[str, int], list[CodeType]] = {}
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
        for code in _codes_in(compile(text, "", "exec", dont_inherit=True)):
            found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _meaning(code: CodeType) -> list[Any]:
    """Its instructions, less what depends on the code around it or on an import hook's choices."""
    found: list[Any] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            found += _meaning(step.argval)
        elif step.opname not in ("PUSH_NULL", "NOP", "EXTENDED_ARG"):
            operand = None if step.opcode in dis.hasjrel else step.argval
            found.append((step.opname.replace("METHOD", "ATTR"), type(operand), operand))
    return found


def _excerpts(code: CodeType, lines: list[str]) -> Iterator[str]:
    first = code.co_firstlineno
    last = max([first, *(end for _, end, _, _ in code.co_positions() if end)])
    if code.co_name != "<lambda>":
        # Statements that compile to nothing may follow the last instruction.
        depth = _indent(lines[first - 1])
        while last < len(lines) and (_is_blank(lines[last]) or _indent(lines[last]) > depth):
            last += 1
    text = "".join(lines[first - 1 : last])
    for before, after in _SURROUNDINGS:
        if not before and not _indent(text):
            yield "\n" * (first - 1) + text
        elif before and first > 1:
            yield "\n" * (first - 2) + f"{before}\n{text}\n{after}"
    yield "".join(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _find_def(tree: ast.AST, code: CodeType) -> Definition | None:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first == code.co_firstlineno:
                return node
    return None


def _find_lambda(tree: ast.AST, code: CodeType) -> Definition | None:
    """The innermost lambda on the line whose body covers the instructions."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def covers(start: _Point, end: _Point) -> bool:
        return all(start <= low and high <= end for low, high in spans)

    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and covers(*_span(node.body))
    ]
    return found[-1] if found and (spans or len(found) == 1) else None


def _span(node: ast.expr) -> tuple[_Point, _Point]:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def parameters_of(definition: Definition) -> list[ast.arg]:
    """In the order of a code object's variables."""
    given = definition.args
    rest = filter(None, (given.vararg, given.kwarg))
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *rest]


def _agrees(definition: Definition, code: CodeType, text: str) -> bool:
    """Guards against lines that are not this code's, such as those of another notebook cell."""
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    if len(parameters_of(definition)) != code.co_argcount + code.co_kwonlyargcount + starred:
        return False
    names = (*code.co_names, *code.co_varnames)
    if not all(name.isidentifier() for name in names) or not text.isascii():
        return True  # An import hook such as pytest's added names, or Python normalised them.
    return all(name.rpartition("__")[2] in text for name in names)


@functools.cache
def enclosing_class(qualified_name: str) -> str | None:
    """The innermost class around a function, which its private names are mangled with."""
    parts = qualified_name.split(".")
    for outer, inner in reversed(list(zip(parts, parts[1:], strict=False))):
        if not outer.startswith("<") and inner != "<locals>":
            return outer
    return None
