"""Rules for branches, loops and checks. A region becomes a function of the library."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.prims import control
from headrace._src.raw_ops.signatures import RESOURCE
from headrace._src.saved_model.writing.graph import CannotExportError, Dim, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.translation import Translation

_LARGEST_COPIED = 1024  # A constant with more elements is passed in, not repeated.


class _Inner:
    """The regions of an op as graphs that take `leading` tensors, and then what they all use."""

    def __init__(self, g: Translation, op: Op) -> None:
        self._outer = g
        self._free = list(dict.fromkeys(v for x in op.regions for v in x.free_values()))
        used = [g.values[value] for value in self._free]
        self.passed = list({id(x): x for x in used if _is_passed(x)}.values())

    def graph(self, leading: Sequence[tuple[DType, Any]] = ()) -> tuple[Translation, list[Output]]:
        inner = Translation(self._outer.library)
        first = [inner.argument(*type_) for type_ in leading]
        given = {id(x): inner.argument(x.dtype, x.shape, x.contents) for x in self.passed}
        for value in self._free:
            x = self._outer.values[value]
            if id(x) in given:
                outer, x = x, given[id(x)]
                x.origin = outer.origin if outer.origin[0] in ("table", "fresh") else x.origin
            elif isinstance(x, Output):
                x = inner.constant(x.value, x.dtype)
            inner.values[value] = x
        return inner, first


def _is_passed(x: Any) -> bool:
    return isinstance(x, Output) and (x.value is None or x.value.size > _LARGEST_COPIED)


def _tensor_types(values: Sequence[Value]) -> list[tuple[DType, Any]]:
    if any(hasattr(value.type.dtype, "role") for value in values):
        raise CannotExportError("it picks or keeps a Variable, a table or a dataset at run time")
    return [(value.type.dtype, value.shape) for value in values]


def _keep_in_order(g: Translation, graphs: Sequence[Translation]) -> None:
    nodes = [node for graph in graphs for node in graph.effects]
    if any(node.role == "write" for node in nodes):
        g.in_order("write")
    else:
        g.in_order("check" if nodes else "read")


@rule(control.If)
def _branch(g: Translation, condition: Output, *, then: Region, otherwise: Region) -> Any:
    types, inner = _tensor_types(g.op.results), _Inner(g, g.op)
    graphs, functions = [], []
    for region in (then, otherwise):
        graph, _ = inner.graph()
        results = graph.outputs(graph.run(region, []))
        graphs.append(graph)
        functions.append(g.library.add(graph, results, "branch", is_shared=True))
    is_stateful = any(function.is_stateful for function in functions)
    found = g(
        "If" if is_stateful else "StatelessIf", condition, inner.passed,
        then_branch=functions[0].name, else_branch=functions[1].name,
        Tout=[dtype for dtype, _ in types], output_shapes=[shape for _, shape in types],
    )  # fmt: skip
    if is_stateful:
        _keep_in_order(g, graphs)
    return found


@rule(control.While)
def _loop(g: Translation, *initial: Output, condition: Region, body: Region) -> Any:
    # TensorFlow's gradient of a loop expects it to carry a counter and a limit first.
    types, inner = [(dtypes.int32, ())] * 2 + _tensor_types(body.parameters), _Inner(g, g.op)
    test, (_, _, *carried) = inner.graph(types)
    tested = g.library.add(test, test.outputs(test.run(condition, carried)), "test", True)
    step, (count, limit, *carried) = inner.graph(types)
    results = [
        count + 1,
        limit,
        *step.outputs(step.run(body, carried)),
        *step.arguments[len(types) :],
    ]
    stepped = g.library.add(step, results, "step", is_shared=True)
    is_stateful = tested.is_stateful or stepped.is_stateful
    found = g(
        "While" if is_stateful else "StatelessWhile", [0, -1, *initial, *inner.passed],
        cond=tested.name, body=stepped.name, output_shapes=[x.shape for x in step.arguments],
    )  # fmt: skip
    for output, argument in zip(found, step.arguments, strict=True):
        output.shape = argument.shape
    if is_stateful:
        _keep_in_order(g, [test, step])
    return found[2 : len(types)]


def stacked_rows(
    g: Translation, count: Dim, rows: Sequence[Any], row: Callable[..., Any], given: list[Output]
) -> list[Output]:
    """A loop that stacks `row(graph, place, *given)`. `rows` has each result's dtype and dims."""
    blanks = [g("Fill", g.vector([count, *dims]), g.constant(0, dtype)) for dtype, dims in rows]
    start = [g.constant(0), g.cast(count, dtypes.int32), *blanks, *given]
    test, step = Graph(), Graph()
    first, last, *_ = (test.argument(x.dtype, None) for x in start)
    at, limit, *rest = (step.argument(x.dtype, None) for x in start)
    tables, passed = rest[: len(rows)], rest[len(rows) :]
    results = [
        step("TensorScatterUpdate", table, step.reshape(at, [1, 1]), step("ExpandDims", x, 0))
        for table, x in zip(tables, row(step, at, *passed), strict=True)
    ]
    cond = g.library.add(test, [first < last], "test", is_shared=True).name
    body = g.library.add(step, [at + 1, limit, *results, *passed], "step", is_shared=True).name
    return g("StatelessWhile", start, cond=cond, body=body)[2 : 2 + len(rows)]


def _text_of(error: Any) -> str:
    """The words that a check was given, which its function of the details holds."""
    if not inspect.isfunction(error):
        return ""
    held = inspect.getclosurevars(error).nonlocals
    words = [held.get("text"), *held.get("heading", ())]
    return " ".join(x for x in words if isinstance(x, str))


@rule(control.Notice)
def _notice(g: Translation, *, tell: Opaque) -> None:
    """A graph has no way to give a Python warning, so it is given now."""
    tell.item(is_exporting=True)


@rule(control.Check)
def _check(g: Translation, ok: Output, *details: Output, error: Opaque) -> None:
    if ok.value is None or not ok.value:
        site = g.op.site
        where = f"{site.op or 'A check'} failed ({os.path.basename(site.file)}, line {site.line})."
        shown = [x for x in details if x.dtype is not RESOURCE]
        g("Assert", ok, [g.constant(f"{where} {_text_of(error.item)}".strip()), *shown])
        g.in_order("check")
