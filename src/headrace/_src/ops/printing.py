"""`tf.print`."""

from __future__ import annotations

import pprint
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, trees
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import public
from headrace._src.pylang import dynamic_shapes
from headrace._src.tensor import staged_strings
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted

_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "'": r"\'", "\\": r"\\"}
_MARK = re.compile("\0(\\d+)\0")
Show = Callable[..., str]


def _escaped(text: bytes) -> str:
    def escape(match: re.Match[str]) -> str:
        return _ESCAPES.get(match[0]) or f"\\{ord(match[0]) & 0xFF:03o}"

    return re.sub(
        "[\0-\x1f\x7f\"'\\\\\udc80-\udcff]", escape, text.decode(errors="surrogateescape")
    )


def _element(item: Any) -> str:
    if isinstance(item, bytes):
        return f'"{_escaped(item)}"'
    if not isinstance(item, np.generic):
        return repr(item)
    kind = dtypes.as_dtype(item.dtype).kind
    if kind == "c":
        return f"({_element(item.real)},{_element(item.imag)})"
    if kind != "f":
        return str(int(item))
    # A short form if it reads back exactly, and otherwise one that always does.
    exact, short, full = (np.float64, 15, 17) if item.itemsize == 8 else (np.float32, 6, 9)
    text = f"{float(item):.{short}g}"
    return text if exact(text) == float(item) else f"{float(item):.{full}g}"


def format_array(array: np.ndarray, summarize: int | None = 3) -> str:
    """TensorFlow's text for a tensor, with `summarize` entries at each end of an axis (-1: all)."""
    edge = 3 if summarize is None else summarize

    def nested(part: Any, depth: int) -> str:
        if depth == array.ndim:
            return _element(part)
        if 0 <= 2 * edge < len(part):
            head, tail = part[:edge], part[len(part) - edge :]
            shown = [*(nested(x, depth + 1) for x in head), "..."]
            shown += [nested(x, depth + 1) for x in tail]
        else:
            shown = [nested(x, depth + 1) for x in part]
        breaks = array.ndim - depth - 1
        return f"[{(chr(10) * breaks + ' ' * (depth + 1) if breaks else ' ').join(shown)}]"

    return nested(array if array.ndim else array[()], 0)


def _format_ragged(values: np.ndarray, splits: tuple[np.ndarray, ...], edge: int) -> str:
    def nested(level: int, start: int, stop: int) -> str:
        def entry(at: int) -> str:
            if level < len(splits):
                return nested(level + 1, splits[level][at], splits[level][at + 1])
            return _as_list(values[at])

        if 0 <= 2 * edge < stop - start:
            head, tail = range(start, start + edge), range(stop - edge, stop)
            return f"[{', '.join([*map(entry, head), '...', *map(entry, tail)])}]"
        return f"[{', '.join(map(entry, range(start, stop)))}]"

    return nested(0, 0, len(splits[0]) - 1)


def _as_list(part: Any) -> str:
    if isinstance(part, np.ndarray):
        return f"[{', '.join(map(_as_list, part))}]"
    return f"'{_escaped(part)}'" if isinstance(part, bytes) else _element(part)


def printable_parts(value: Any, summarize: int) -> tuple[list[Tensor], Show] | None:
    """The tensors of a printable value, and what makes its text from their arrays."""
    if hasattr(value, "nested_row_splits"):
        tensors = [value.flat_values, *value.nested_row_splits]
        return tensors, lambda values, *splits: _format_ragged(values, splits, summarize)
    if hasattr(value, "_decompose") and getattr(value, "dense_shape", None) is not None:
        template = f"'{type(value).__name__}(indices={{}}, values={{}}, shape={{}})'"
        tensors = [value.indices, value.values, value.dense_shape]
        return tensors, lambda *arrays: template.format(
            *(format_array(a, summarize) for a in arrays)
        )
    if isinstance(value, Tensor) and value._is_weak:
        return [Tensor(value._value, value._dtype)], lambda array: repr(array.item())
    if isinstance(value, Operand):
        return [convert(value)], lambda array: format_array(array, summarize)
    return None


class _Mark:
    """Stands for a value in the text of the structure around it."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __repr__(self) -> str:
        return f"\0{self._number}\0"


def _writer(output_stream: Any) -> Callable[[str], None]:
    if isinstance(output_stream, str) and output_stream.startswith("file://"):

        def append(text: str) -> None:
            with open(output_stream.removeprefix("file://"), "a", encoding="utf-8") as file:
                file.write(text)

        return append
    is_stdout = output_stream in (sys.stdout, sys.__stdout__)
    is_standard = is_stdout or output_stream in (None, sys.stderr, sys.__stderr__)
    if not is_standard and not hasattr(output_stream, "write"):
        raise ValueError(
            f"Unsupported output stream {output_stream!r}. Give `sys.stdout`, `sys.stderr`, an "
            "open text file, or a path that starts with `file://`."
        )

    def write(text: str) -> None:
        # A standard stream may have been replaced since the function was traced.
        stream = (sys.stdout if is_stdout else sys.stderr) if is_standard else output_stream
        stream.write(text)
        stream.flush()

    return write


@public
def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    """Prints tensors, structures of them and Python values, in program order, to `sys.stderr`.

    `summarize` entries are shown at each end of an axis, or all if it is -1.
    """
    write, edge = _writer(output_stream), 3 if summarize is None else summarize
    tensors: list[Tensor] = []
    shows: list[tuple[Show, slice]] = []

    def marked(leaf: Any) -> Any:
        text = dynamic_shapes.printed(leaf) if isinstance(leaf, TensorShape) else leaf
        parts = staged_strings.filling(text) if type(text) is str else printable_parts(leaf, edge)
        if parts is None:
            return leaf
        shows.append((parts[1], slice(len(tensors), len(tensors) + len(parts[0]))))
        tensors.extend(parts[0])
        return _Mark(len(shows) - 1)

    pieces = [
        (True, item)
        if isinstance(item, str) and staged_strings.filling(item) is None
        else (False, pprint.pformat(trees.map_leaves(marked, item, composites=False)))
        for item in inputs
    ]
    is_bare = len(inputs) == 1 and isinstance(inputs[0], Operand)

    def show(*arrays: np.ndarray) -> tuple[()]:
        def text_of(match: re.Match[str]) -> str:
            how, which = shows[int(match[1])]
            return how(*arrays[which])

        if is_bare and arrays[0].ndim == 0 and isinstance(arrays[0][()], bytes):
            write(arrays[0][()].decode(errors="backslashreplace") + end)
        else:
            write(sep.join(x if literal else _MARK.sub(text_of, x) for literal, x in pieces) + end)
        return ()

    @noted("print")
    def call(tensors: list[Tensor], *description: Any) -> None:
        host_call(show, tensors)

    stream = output_stream if isinstance(output_stream, str) else "stderr"
    places = [(which.start, which.stop) for _, which in shows]
    text = sep.join(x for _, x in pieces)
    call(tensors, text, places, edge, "stdout" if output_stream is sys.stdout else stream, end)
