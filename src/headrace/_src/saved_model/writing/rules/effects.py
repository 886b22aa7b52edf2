"""Rules for the calls that print, tell the time or touch files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule

_MARK = re.compile("\0(\\d+)\0")
_PLACEHOLDER = "\0"


@rule("print")
def _print(
    g: Graph,
    tensors: Sequence[Output],
    text: str,
    places: Any,
    summarize: int,
    stream: str,
    end: str,
) -> None:
    spans = [places[int(number)] for number in _MARK.findall(text)]
    if any(stop - start != 1 for start, stop in spans):
        raise CannotExportError(
            "it prints a ragged or sparse tensor, or a string of several tensors"
        )
    shown, template = [tensors[start] for start, _ in spans], _MARK.sub(_PLACEHOLDER, text)
    if template == _PLACEHOLDER and shown[0].dtype is dtypes.string and shown[0].shape == ():
        line = shown[0]
    else:
        line = g(
            "StringFormat", shown, template=template, placeholder=_PLACEHOLDER, summarize=summarize
        )
    g("PrintV2", line, output_stream=stream, end=end)
    g.in_order("write")


def _ordered(name: str, role: str) -> Any:
    def apply(g: Graph, *inputs: Output) -> Any:
        made = g(name, *inputs)
        g.in_order(role)
        return made

    return apply


rule("timestamp")(lambda g, name=None: _ordered("Timestamp", "read")(g))
rule("read_file")(_ordered("ReadFile", "read"))
rule("write_file")(_ordered("WriteFile", "write"))
rule("matching_files")(_ordered("MatchingFiles", "read"))
rule("decompress")(lambda g, x, kind: g("DecodeCompressed", x, compression_type=kind))
