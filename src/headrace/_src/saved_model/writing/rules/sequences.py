"""Rules for labels that are aligned in time."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.prims.beam_search import BeamSearch
from headrace._src.prims.filling import AlignLabels
from headrace._src.saved_model.writing.graph import Graph, Output
from headrace._src.saved_model.writing.rules import rule


@rule(BeamSearch)
def _search(g: Graph, x: Output, lengths: Output, *, width: int, paths: int) -> list[Output]:
    *parts, scores = g(
        "CTCBeamSearchDecoder", x, g.cast(lengths, dtypes.int32),
        beam_width=width, top_paths=paths, merge_repeated=False,
    )  # fmt: skip
    shape = g.vector([g.dim(x, 1), g.dim(x, 0)], dtypes.int64)
    found = [
        g("SparseToDense", at, shape, labels, -1) for at, labels in zip(*parts[:2], strict=True)
    ]
    return [g("Pack", found), scores]


@rule(AlignLabels)
def _align(g: Graph, *operands: Output) -> list[Output]:
    """TensorFlow's blank is the last class. Labels that cannot fit in their time are an error."""
    _, _, scratch, log_odds, labels, counts, steps, _, classes, width, blank, *_ = operands
    # The blank and the last class change places, and so do they again in the result.
    every, last = g.iota(classes), classes - 1
    order = g.choose(
        g("Equal", every, blank), last, g.choose(g("Equal", every, last), blank, every)
    )
    # It also takes no row without labels. So that gets one, and its results are replaced.
    is_empty = counts < 1
    indices = g("Where", g.iota(width + 1) < g("ExpandDims", g("Maximum", counts, 1), 1))
    labels = g("GatherNd", g("Pad", labels, [[0, 0], [0, 1]]), indices)
    is_made_up = g("GatherV2", is_empty, g("GatherV2", indices, 0, 1), 0)
    values = g.cast(g.choose(is_made_up, 0, g("GatherV2", order, labels, 0)), dtypes.int32)
    logits = g("GatherV2", log_odds, order, 2)
    lengths = g.cast(g.choose(is_empty, 1, steps), dtypes.int32)
    losses, slopes = g("CTCLoss", logits, indices, values, lengths)
    is_used = g("ExpandDims", g.iota(g.dim(logits, 0)), 1) < steps
    silence = g("Sum", g("SelectV2", is_used, g("GatherV2", log_odds, blank, 2), 0), 0)
    shares = g(
        "SelectV2",
        g("ExpandDims", is_empty, 1),
        g.cast(g("Equal", every, blank), log_odds.dtype),
        g("Exp", log_odds) - g("GatherV2", slopes, order, 2),
    )
    shares = g("SelectV2", g("ExpandDims", is_used, 2), shares, 0)
    return [g("SelectV2", is_empty, g("Neg", silence), losses), shares, scratch]
