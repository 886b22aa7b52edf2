"""Writes programs about Python's objects: aliases, picks, mutation, and gradients through them."""

import random
import re
from typing import NamedTuple

from random_programs import trees
from random_programs.trees import block, items, marked

HEADER = """import bisect, collections, copy, heapq, operator, types
import headrace as tf
from random_programs.object_support import Box, Fields, Gain, History, bump, recomputed, weigh

w0, w1, spare, zero = map(tf.Variable, (2.0, 3.0, 5.0, 0.0))
"""
# Each name's first value, and the result that shows what became of it.
_OBJECTS = {
    "x0": ("t * 1.0", "x0"),
    "x1": ("1.0", "x1"),
    "l0": ("[1.0, t]", "weigh(l0)"),
    "l1": ("[2.0, 3.0]", "weigh(l1)"),
    "l2": ("[t, 4.0, 5.0]", "weigh(l2)"),
    "d0": ('{"a": 1.0, "b": t}', 'd0["a"] + 2.0 * d0["b"] + d0.get("c", 0.0)'),
    "d1": ('{"a": 6.0, "b": 7.0}', 'd1["a"] + 2.0 * d1["b"] + d1.get("c", 0.0)'),
    "o0": ("Box(1.0, [2.0, 2.0])", "o0.total()"),
    "o1": ("Box(t, [3.0, 1.0])", "o1.total()"),
    "g0": ("Gain(1.0)", "g0(1.0)"),
    "g1": ("Gain(2.0)", "g1(1.0)"),
    "f0": ("Fields(n=1.0)", "f0.n"),
    "table": ("[[1.0, 2.0], [3.0, t]]", "weigh(table[0]) + 2.0 * weigh(table[1])"),
    "records": ('[{"a": 8.0, "b": 9.0}]', 'weigh([r["a"] for r in records])'),
    "heap": ("[2.0, 6.0]", "weigh(heap)"),
    "history": ("History([1.0, 2.0])", "weigh(history)"),
    "counts": ("collections.Counter(a=1.0)", 'counts["a"] + 2.0 * counts["b"]'),
    "recent": ("collections.deque([1.0, 2.0])", "weigh(recent)"),
    "space": ("types.SimpleNamespace(best=None)", "0.0 if space.best is None else space.best"),
}
_NAMES = {
    "list": ("l0", "l1", "l2"),
    "dict": ("d0", "d1"),
    "box": ("o0", "o1"),
    "gain": ("g0", "g1"),
    "number": ("x0", "x1"),
}
# A field in braces is filled with an expression of that kind, or with a `name` of it.
_EXPRESSIONS = {
    "number": (
        *("{number} + {number}", "{number} - {number}", "2.0 * {number}", "{variable} * {number}"),
        *("{list}[{index}]", "{list}[-1]", "{dict}[{key}]", '{dict}.get("c", 0.0)', "{box}.n"),
        *("f0.n", "float(len({list}))", "float(len({dict}))", "{gain}({number})", "weigh({list})"),
        *("float({number})", "({number} if {test} else {number})", 'getattr({box}, "extra", 1.0)'),
        *("recomputed(lambda v: v * {captured})(t)", "{variable} * 1.0", "max({list})"),
    ),
    "list": (
        *("({list} if {test} else {list})", "table[{index}]", "{box}.items", "list({list})"),
        *("[{number}, {number}]", "({list} + [{number}])", "[v + 1.0 for v in {list}]"),
        *("{list}[:]", "copy.copy({list})", "([{number}] * (int(n) + 2))"),
    ),
    "dict": (
        *("({dict} if {test} else {dict})", "records[-1]", "records[0]", "[d0, d1][{index}]"),
        *("dict(a={number}, b={number})", "{dict}.copy()", "max(d0, d1, key=lambda d: d['a'])"),
    ),
    "box": ("({box} if {test} else {box})", "Box({number}, {list})", "[o0, o1][{index}]"),
    "gain": ("({gain} if {test} else {gain})", "[g0, g1][{index}]"),
    "test": (
        *("{number} > 3.0", "len({list}) > 2", '"c" in {dict}', "not {test}", "{list} is {list}"),
        *("({test} and {test})", "variables[0] is w0", "{list} == {list}"),
    ),
}
_LEAVES = {
    **_NAMES,
    "number": ("x0", "x1", "t", "1.0", "3.0"),
    "test": ("p", "q", "n > 1"),
    "index": ("0", "1", "n % 2", "int(p)"),
    "key": ('"a"', '"b"'),
    "variable": ("w0", "w1", "variables[0]", "variables[1]"),
    "captured": ("w0", "w1"),
}
_STATEMENTS = (
    *(f"{{name_{kind}}} = {{{kind}}}" for kind in (*_NAMES, "number", "list")),
    *("l0, l1 = l1, l0", "d0, d1 = d1, d0", "{name_list} += [{number}]", "x0 += {number}"),
    *("{list}[{index}] = {number}", "{list}[{index}] += {number}", "{list}.append({number})"),
    *("{list}.extend([{number}, 1.0])", "{list}.reverse()", "{list}.insert(0, {number})"),
    *("{dict}[{key}] = {number}", "{dict}[{key}] += {number}", '{dict}["c"] = {number}'),
    *("{dict}.update(a={number})", "{name_dict} |= dict(b={number})", '{dict}.pop("c", 0.0)'),
    *("{box}.n = {number}", "{box}.n += {number}", "{box}.items = {list}", "f0.n += {number}"),
    *("{box}.extra = {number}", "{box}.add({number})", "{name_box} += {number}"),
    *("vars({box}).update(n={number})", "{gain}.factor += 1.0", "table[{index}] = {list}"),
    *("records.append({dict})", "operator.setitem({list}, 0, {number})", "bump({box}, {number})"),
    *("for record in records: record['a'] += 1.0", "with {box}: x1 += 1.0"),
    *("heapq.heappush(heap, 1.0)", "bisect.insort(heap, 4.0)", "recent.rotate()"),
    *("history[{index}] = {number}", "history.scale(2.0)", "counts[{key}] += {number}"),
    *("space.best = {number}", "space.best = None", "{name_list}.pop()", "x1 += {variable}"),
    *("x0 += {variable} * {variable}", "x0 += recomputed(lambda v: v * {captured})(t)"),
    "x0 += {variable} * float({variable} * 1.0)",
    "for k, v in enumerate(list({list})): x1 += float(k) * v",
    "match {list}:\n    case [first, _]: x1 += first",
    "root = tf.sqrt(zero * zero)\nif root > 1.0: x0 = x0 / root",
)
_BLOCKS = (
    *("if {test}:{block}", "if {test}:{block}else:{block}", "for _ in tf.range(n):{block}"),
    *("if {test}:{block}elif {test}:{block}else:{block}", "for _ in range(2):{block}"),
    "for _ in range(n):{block}    if {test}: break",
    "try:{block}    if {test}: raise KeyError\nexcept KeyError:{block}",
)


def _names_in(source):
    words = set(re.findall(r"\w+", source))
    return [name for name in _OBJECTS if name in words]


class ObjectProgram(NamedTuple):
    tree: trees.Node  # The body, then the results.
    calls: tuple
    inputs: tuple = ()

    @property
    def source(self):
        body, results = map(trees.render, self.tree.children)
        used = _names_in(body + results)
        setup = "".join(f"\n        {name} = {_OBJECTS[name][0]}" for name in used)
        lines = [
            f"{HEADER}\ndef program(p, q, n, t, variables):",
            f"    with tf.GradientTape() as tape:{setup}",
            *(f"    {line}" for line in body.strip("\n").splitlines()),
            f"        results = [{results}]",
            "        loss = sum(results, tf.constant(0.0))",
            '    return results, tape.gradient(loss, [w0, zero, *variables], None, "zero")\n',
            "object_calls = [",
            *(f"    {call}," for call in self.calls),
        ]
        return "\n".join([*lines, "]\n"])


class _Writer:
    """Formats a template: each field that is looked up is written at random."""

    def __init__(self, chooser, depth, nesting):
        self._random, self._depth, self._nesting = chooser, depth, nesting

    def __getitem__(self, kind):
        pick = self._random.choice
        if kind == "block":
            inner = _Writer(self._random, self._depth, self._nesting - 1)
            return block(*(inner.statement() for _ in range(pick((1, 1, 2, 3)))))
        if kind.startswith("name_"):
            return pick(_NAMES[kind.removeprefix("name_")])
        if kind not in _EXPRESSIONS or not self._depth or self._random.random() < 0.6:
            return marked(kind, pick(_LEAVES[kind]))
        inner = _Writer(self._random, self._depth - 1, 0)
        return marked(kind, f"({pick(_EXPRESSIONS[kind]).format_map(inner)})")

    def statement(self):
        is_block = self._nesting and self._random.random() < 0.25 * self._nesting
        return self._random.choice(_BLOCKS if is_block else _STATEMENTS).format_map(self)


def object_program_of(seed, size=1):
    chooser = random.Random(seed)
    pick, writer = chooser.choice, _Writer(chooser, depth=2, nesting=2)
    body = block(*(writer.statement() for _ in range(chooser.randint(1, 3 * size))))
    used = _names_in(trees.render(trees.parse(body)))  # No other object can have changed.
    results = items(*(_OBJECTS[name][1] for name in used if chooser.random() < 0.85))
    passed = ("[w0, w1]", "[w1, w0]", "[spare, w1]", "[w0, w0]")
    given = [pick(passed) for _ in range(pick((1, 1, 1, 2)))]
    calls = tuple(
        f"({p}, {q}, {pick((0, 1, 2, 3))}, {pick((1.0, 4.0))}, {pick(given)})"
        for p, q in ((True, True), (True, False), (False, True), (False, False))
    )
    return ObjectProgram(trees.parse(body + marked("results", results)), calls)
