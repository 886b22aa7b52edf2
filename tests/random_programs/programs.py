"""Writes the program of a seed, and prints it as a module that can be run alone."""

import re
from typing import NamedTuple

from random_programs import arithmetic, gradients, pipelines, trees  # noqa: F401 (they add rules)
from random_programs.objects import object_program_of
from random_programs.statements import RETURN, python_loop
from random_programs.trees import block, items
from random_programs.writer import LOOSE, STATEMENTS, Writer

_LENGTHS = (0, 1, 1, 2, 2, 3, 3, 4, 5, 16, 19, 37)
_LARGE_LENGTHS = (1, 129, 300, 515)
_HEADER = (
    "import headrace as tf\nfrom random_programs.inputs import data, drained, note\n\nlog = []\n"
)


class Input(NamedTuple):
    """`setup` runs once. An input with a `spec` is an argument: one of `values` for each call."""

    name: str
    kind: str
    setup: str = ""
    spec: str = ""
    values: tuple = ()
    state: str = ""


class Program(NamedTuple):
    tree: trees.Node  # The body, the results, then the pipeline of each iterator.
    inputs: tuple
    calls: tuple  # Which of each input's values are used.

    @property
    def source(self):
        body, results, *sources = map(trees.render, self.tree.children)
        body = f"{body}    {RETURN}\n".replace(RETURN, f"return {results}")
        used = set(re.findall(r"\w+", body))
        inputs = [item for item in self.inputs if item.name in used]
        given = [item for item in inputs if item.spec]
        lines = [_HEADER + "".join(text for text in sources if text.split()[0] in used)]
        lines += [item.setup for item in inputs if item.setup]
        lines.append(f"\ndef program({', '.join(item.name for item in given)}):{body}")
        lines.append(f"specs = [{', '.join(item.spec for item in given)}]\ncalls = [")
        lines += [f"    [{', '.join(item.values[n] for item in given)}]," for n in self.calls]
        lines.append(f"]\nvariables = [{', '.join(item.state for item in inputs if item.state)}]")
        iterators = [item.name for item in inputs if item.kind == "iterator"]
        return "\n".join([*lines, f"iterators = [{', '.join(iterators)}]\n"])


def _data(w, type_, lengths):
    shape = [w.random.randrange(6) if d == LOOSE else lengths.get(d, d) for d in type_.shape]
    return f"data({w.random.randrange(100)}, tf.{type_.dtype}, {shape})"


def _tensor(w, name, type_, calls):
    shape = [dim if isinstance(dim, int) and w.chance(0.9) else None for dim in type_.shape]
    values = tuple(_data(w, type_, lengths) for lengths in calls)
    return Input(name, str(type_), "", f"tf.TensorSpec({shape}, tf.{type_.dtype})", values)


def _variable(w, name, type_, calls, earlier):
    shape = [dim if isinstance(dim, int) else None for dim in type_.shape]

    def new(lengths):
        return f"tf.Variable({_data(w, type_, lengths)}, shape={shape})"

    kind, setup = f"variable {type_}", f"{name} = {new(calls[0])}"
    if {"n", "m"} & set(type_.shape):
        return Input(name, kind, setup, name, tuple(map(new, calls)))
    if w.chance(0.5):
        return Input(name, kind, setup, state=name)
    # It may be the very Variable that the program has under another name.
    twins = [item for item in earlier if item.kind == kind and item.state]
    twin = w.pick(twins) if twins else None
    values = tuple(twin.name if twin and w.chance(0.5) else name for _ in calls)
    setup += f"\n{twin.setup}" if twin else ""
    return Input(name, kind, setup, name, values, name)


def _inputs(w):
    options = _LARGE_LENGTHS if w.is_large else _LENGTHS
    calls = [{dim: w.pick(options) for dim in "nm"} for _ in range(2 if w.is_large else 3)]
    found = [
        Input(
            dim,
            "",
            "",
            "tf.TensorSpec([], tf.int32)",
            tuple(f"tf.constant({c[dim]})" for c in calls),
        )
        for dim in "nm"
    ]
    for name, type_, role in w.inputs:
        if role == "variable":
            found.append(_variable(w, name, type_, calls, found))
        elif role == "iterator":
            found.append(Input(name, role, spec=w.pick([name, ""]), values=(name,) * len(calls)))
        else:
            found.append(_tensor(w, name, type_, calls))
    return tuple(found), tuple(range(len(calls)))


def program_of(seed, size=1, focus=None):
    """`size` scales the number of statements, and makes expressions and tensors larger.

    A `focus` of "large" or "unrolled" gives one of the costly kinds that are otherwise rare, and
    one of "objects" a program about Python's objects.
    """
    if focus == "objects":
        return object_program_of(seed, size)
    w = Writer(seed, size, focus)
    w.may_return = w.chance(0.15)
    w.depth = 2
    count = w.pick((1, 2)) if w.is_large else w.random.randint(0, 2 * size) or 1
    body = [STATEMENTS.apply(w, w.pick((0, 1, 1, 2, 3))) for _ in range(count)]
    if focus == "unrolled" and not w.is_large:
        body.append(python_loop(w, 0))
    if w.may_return:
        w.locals = []
    # What is not returned dies early, and so can be updated in place.
    exact = [name for name, _, _ in w.names("tensor") if w.chance(0.75)]
    exact += [f"{name}.stack()" for name, _, _ in w.names("array")]
    exact += [w.value(w.type(), 3)] * (not exact or w.is_large)
    close = [arithmetic.inexact(w)] if w.chance(0.3 if w.is_large else 0.04) else []
    results = trees.marked("results", f"[{items(*exact)}], [{items(*close)}]")
    sources = [
        trees.marked("setup", f"{name} = iter({text})\n") for name, text in w.pipelines.items()
    ]
    return Program(trees.parse("".join([block(*body), results, *sources])), *_inputs(w))
