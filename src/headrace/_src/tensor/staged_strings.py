"""Python strings that were formatted from staged tensors, such as `f"step {i}"`.

While tracing, a tensor leaves a numbered mark in the string. If the string then becomes a tensor or
is given to `tf.print`, Python fills in the marks when the program runs.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.trace import current

_MARK = re.compile(r"<tf\.Tensor: [^#]*?, staged #(\d+)>")


def filling(text: str) -> tuple[list[Tensor], Callable[..., str]] | None:
    """The tensors that left marks in `text`, and what makes the true text from their arrays."""
    if ", staged #" not in text:
        return None
    marks: dict[int, Any] = {}
    trace = current.trace
    while trace is not None:
        marks, trace = trace.marks | marks, trace.parent
    found = [marks.get(int(number)) for number in _MARK.findall(text)] if marks else []
    if not found or any(mark is None for mark in found):
        return None
    known = [mark for mark in found if mark is not None]
    styles = [(x._is_weak, x._is_text, x._dtype, show) for x, show in known]

    def fill(*arrays: np.ndarray) -> str:
        shown = (
            show(
                array.item().decode()
                if is_text
                else array.item()
                if is_weak
                else Tensor(array, dtype)
            )
            for (is_weak, is_text, dtype, show), array in zip(styles, arrays, strict=True)
        )
        return _MARK.sub(lambda _: next(shown), text)

    return [Tensor(x._value, x._dtype) for x, _ in known], fill


def may_be_empty(text: str) -> bool:
    """Whether it has nothing but the marks of strings."""
    found = filling(text)
    return bool(
        found and not _MARK.sub("", text) and all(x._dtype is dtypes.string for x in found[0])
    )


def filled_in(text: str) -> Tensor | None:
    """The string tensor that `text` stands for, if it has marks."""
    if (found := filling(text)) is None:
        return None
    tensors, fill = found

    def format_text(*arrays: np.ndarray) -> list[np.ndarray]:
        return [object_scalar(fill(*arrays).encode())]

    return host_call(format_text, tensors, [TensorType(dtypes.string)])[0]
