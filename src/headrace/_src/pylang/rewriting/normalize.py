"""Rewrites of plain Python into plainer Python, made before anything is analysed."""

from __future__ import annotations

import ast
from collections.abc import Callable

from headrace._src.pylang.rewriting import build
from headrace._src.pylang.rewriting.analysis import falls_through

Fresh = Callable[[str], str]


def normalized(block: list[ast.stmt], fresh: Fresh) -> list[ast.stmt]:
    """Turns `match` into `if`, and moves what follows an early exit into the other branch.

    After `if done: return a`, the rest becomes its `else`, so staging needs no flag to skip it.
    """
    result: list[ast.stmt] = []
    for place, statement in enumerate(block):
        rest = block[place + 1 :]
        if isinstance(statement, ast.Match):
            return result + normalized(_as_ifs(statement, fresh) + rest, fresh)
        if isinstance(statement, ast.With):
            statement = _suppression_as_try(statement)
        if isinstance(statement, ast.If) and rest:
            branches = (statement.body, statement.orelse)
            open_branches = [branch for branch in branches if falls_through(branch)]
            ends = [branch[-1] for branch in branches if not falls_through(branch)]
            if len(open_branches) == 1 and not isinstance(ends[0], ast.Raise):
                open_branches[0].extend(rest)
                return result + normalized([statement], fresh)
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for owner in (statement, *getattr(statement, "handlers", ())):
                for field in ("body", "orelse", "finalbody"):
                    if getattr(owner, field, None):
                        setattr(owner, field, normalized(getattr(owner, field), fresh))
        result.append(statement)
    return result


def _suppression_as_try(node: ast.With) -> ast.stmt:
    """A context manager never sees what compiled code raises, and this one exists only for that."""
    match node.items:
        case [ast.withitem(context_expr=ast.Call(keywords=[]) as call, optional_vars=None)]:
            if ast.unparse(call.func) in ("contextlib.suppress", "suppress"):
                ignore: list[ast.stmt] = [build.placed(ast.Pass(), node)]
                handler = ast.ExceptHandler(build.group(call.args, node), None, ignore)
                return build.placed(ast.Try(node.body, [build.placed(handler, node)], [], []), node)
    return node


class PatternTest(ast.stmt):
    """A `match` of one case, which binds the pattern's names and sets a flag."""

    _fields = ("match",)
    match: ast.Match


def _as_ifs(node: ast.Match, fresh: Fresh) -> list[ast.stmt]:
    subject = fresh("subject")
    later: list[ast.stmt] = []
    for case in reversed(node.cases):
        at = case.pattern
        before: list[ast.stmt] = []
        test = _comparison(case.pattern, subject)
        if test is None:
            flag = fresh("matched")
            hit = ast.match_case(at, None, [build.assign(flag, build.constant(True, at), at)])
            probe = build.placed(PatternTest(), at)
            probe.match = build.placed(ast.Match(build.name(subject, at), [hit]), at)
            before = [build.assign(flag, build.constant(False, at), at), probe]
            test = build.name(flag, at)
        if case.guard:
            test = build.placed(ast.BoolOp(ast.And(), [test, case.guard]), at)
        if isinstance(at, ast.MatchAs) and at.pattern is None and not case.guard:
            later = before + case.body
        else:
            later = [*before, build.placed(ast.If(test, case.body, later), at)]
    return [build.assign(subject, node.subject, node), *later]


def _comparison(pattern: ast.pattern, subject: str) -> ast.expr | None:
    """A pattern of plain values as a test, which a tensor can take too."""
    if isinstance(pattern, ast.MatchValue):
        equal = ast.Compare(build.name(subject, pattern), [ast.Eq()], [pattern.value])
        return build.placed(equal, pattern)
    if isinstance(pattern, ast.MatchSingleton):
        wanted = build.constant(pattern.value, pattern)
        return build.placed(
            ast.Compare(build.name(subject, pattern), [ast.Is()], [wanted]), pattern
        )
    if isinstance(pattern, ast.MatchClass) and not (pattern.patterns or pattern.kwd_patterns):
        given = [build.name(subject, pattern), pattern.cls]
        return build.placed(ast.Call(build.name("isinstance", pattern), given, []), pattern)
    if isinstance(pattern, ast.MatchOr):
        tests = [test for p in pattern.patterns if (test := _comparison(p, subject))]
        if len(tests) == len(pattern.patterns):
            return build.placed(ast.BoolOp(ast.Or(), tests), pattern)
    return None
