"""Rules for random numbers, which become TensorFlow's own of the same distribution."""

from __future__ import annotations

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.prims import random
from headrace._src.saved_model.writing.graph import CannotExportError, Dim, Graph, Output
from headrace._src.saved_model.writing.rules import rule, same

# For each distribution, the op with state and the one with a seed.
_OPS = {
    "uniform": ("RandomUniform", "StatelessRandomUniform"),
    "normal": ("RandomStandardNormal", "StatelessRandomNormal"),
    "truncated_normal": ("TruncatedNormal", "StatelessTruncatedNormal"),
    "words": ("", "StatelessRandomUniformFullInt"),
}

same({random.Odds: "Exp"})


def _seed(g: Graph, key: Output, counter: Dim) -> Output:
    return g.vector([key, counter], dtypes.int64)


@rule("seed_key")
def _seed_key(g: Graph, pair: Output) -> Output:
    seed = pair if pair.dtype is dtypes.int32 else g.cast(pair, dtypes.int64)
    made = g("StatelessRandomUniformFullInt", g.vector([]), seed, dtype=dtypes.uint64)
    made.origin = "seed", seed
    return made


def _source(x: Output) -> str:
    """The op that computed it."""
    if x.node is not None and x.node.signature.name == "EnsureShape":
        return _source(x.node.inputs[0])
    return "" if x.node is None else x.node.signature.name


@rule(random.Random)
def _draw(g: Graph, key: Output, counters: Output, *, distribution: str, dtype: DType) -> Output:
    known = counters.value  # A short range has been folded.
    is_folded = known is not None and np.array_equal(known, np.arange(np.size(known)))
    is_sequence = is_folded or _source(counters) == "Range"
    if key.shape != () or not (is_sequence or counters.shape == ()):
        raise CannotExportError("it draws with many keys at once")
    is_first = is_sequence or (counters.value is not None and not counters.value)
    kind, shape = key.origin[0], g("Shape", counters) if is_sequence else g.vector([])
    stateful, stateless = _OPS[distribution]
    if kind == "fresh" and stateful:
        return g(stateful, shape, dtype=dtype)
    seed = _seed(g, key, -1 if is_sequence else counters)
    if kind == "seed" and is_first:
        seed = key.origin[1]
    made = g(stateless, shape, seed, dtype=dtype)
    if kind == "fresh" and not is_sequence:  # A key that was mixed from it is as unforeseeable.
        made.origin = key.origin
    return made


@rule("sobol")
def _sobol(g: Graph, count: Output, dim: Output, skip: Output) -> Output:
    numbers = (g.cast(x, dtypes.int32) for x in (dim, count, skip))
    return g("SobolSample", *numbers, dtype=dtypes.float64)
