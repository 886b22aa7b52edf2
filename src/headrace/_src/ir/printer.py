"""The IR as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.ir.nodes import Function, Op, Region, Value


def _attribute(value: Any) -> str:
    if isinstance(value, np.ndarray):
        text = repr(value.tolist())
        return text if len(text) < 60 else text[:57] + "..."
    if isinstance(value, Function):
        return f"@{value.name}"
    return getattr(value, "name", None) or str(value)


def print_function(
    function: Function,
    notes: Callable[[Op], str] = lambda op: "",
    lines: bool = False,
    ops_of: Callable[[Region], Iterable[Op]] = lambda region: region.ops,
) -> str:
    """One op a line, each followed by its `notes` and, with `lines`, under the user's line."""
    names: dict[Value, str] = {}
    text: list[str] = []
    last_line = None

    def use(values: Iterable[Value]) -> str:
        return ", ".join(names.get(value, "%?") for value in values)

    def define(values: Iterable[Value]) -> str:
        return ", ".join(f"{names.setdefault(v, f'%{len(names)}')}: {v.type}" for v in values)

    def show(title: str, region: Region, indent: str) -> None:
        nonlocal last_line
        text.append(f"{indent}{title}({define(region.parameters)}):")
        indent += "  "
        for op in ops_of(region):
            if lines and op.site.line and op.site[:2] != last_line:
                last_line = op.site[:2]
                text.append(f"{indent}# {op.site.quote().strip()}")
            facts = [
                f"{key}={_attribute(value)}"
                for key, value in op.attrs.items()
                if key not in op.primitive.regions
            ]
            call = f"{op.primitive}({', '.join(filter(None, [use(op.operands), *facts]))})"
            note = notes(op)
            results = f"{define(op.results)} = " if op.results else ""
            text.append(f"{indent}{results}{call}{f'  ; {note}' if note else ''}")
            for name in op.primitive.regions:
                show(name, op.attrs[name], indent + "  ")
        text.append(f"{indent}yield {use(region.results)}".rstrip())

    show(f"function {function.name}", function, "")
    return "\n".join(text)
