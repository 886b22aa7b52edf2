"""Entries for ops that check, print, tell the time or touch files."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from headrace._src.formats import file_ops
from headrace._src.ops import assertions, context, printing
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor.box import Tensor

direct(
    NoOp=context.no_op,
    Timestamp=context.timestamp,
    CheckNumerics=assertions.check_numerics,
    CheckNumericsV2=assertions.check_numerics,
)
entry("ReadFile", reads="filename")(file_ops.read_file)
entry("WriteFile", touches_files=lambda attrs: True)(file_ops.write_file)
entry("MatchingFiles", touches_files=lambda attrs: True)(file_ops.matching_files)


@entry("Assert")
def _assert(condition: Tensor, data: Sequence[Tensor], *, summarize: int) -> None:
    assertions.Assert(condition, list(data), summarize)


@entry("PrintV2", touches_files=lambda attrs: attrs["output_stream"].startswith("file://"))
def _print(text: Tensor, *, output_stream: str, end: str) -> None:
    standard = sys.stdout if output_stream == "stdout" else sys.stderr
    stream = output_stream if output_stream.startswith("file://") else standard
    printing.print(text, output_stream=stream, end=end)
