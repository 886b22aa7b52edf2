"""Rules for parsing `Example` and `SequenceExample` messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ops.parsing.features import RaggedFeature, VarLenFeature
from headrace._src.ops.parsing.spans import Fixed, Spans
from headrace._src.ops.sparse.tensor import _MARK
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.rules.layout import blank

_NONE: dict[str, Any] = {"sparse_types": [], "num_sparse": 0}


@rule("fixed_features")
def _fixed(g: Graph, spans: Spans, form: Fixed, features: Any, leading: Any) -> list[Output]:
    def default(key: Any) -> Output:
        if not form.has_default:
            return g.constant([], form.dtype)
        return g.reshape(g.cast(features[key].default_value, form.dtype), form.shape)

    keys = list(spans.keys)
    return g(
        "ParseExampleV2", spans.records, [], [], keys, [], list(map(default, keys)),
        dense_shapes=[form.shape] * len(keys), ragged_value_types=[], ragged_split_types=[],
        **_NONE,
    )[3]  # fmt: skip


@rule("varying_feature")
def _varying(g: Graph, spans: Spans, dtype: Any = dtypes.int64) -> list[Output]:
    records: Any = spans.records
    *_, (values,), (splits,) = g(
        "ParseExampleV2", g.reshape(records, [-1]), [], [], [], list(spans.keys), [],
        dense_shapes=[], ragged_value_types=[dtypes.as_dtype(dtype)],
        ragged_split_types=[dtypes.int64], **_NONE,
    )  # fmt: skip
    return [values, splits]


def _one_list(g: Graph, records: Output, key: Any, feature: Any) -> tuple[list[Any], list[Any]]:
    """The parts of a feature list, as Headrace lays them out, and its lengths if it is padded."""
    dtype = dtypes.as_dtype(feature.dtype)
    keys: list[list[Any]] = [[], [], []]  # Of the sparse, the dense and the ragged.

    def parse(records: Output, may_lack: Sequence[bool] = (), **attrs: Any) -> list[Any]:
        inputs = records, [], [], [], [], *keys, list(may_lack), []
        return [x for found in g("ParseSequenceExampleV2", *inputs, **attrs) for x in found]

    if isinstance(feature, VarLenFeature):
        keys[0] = [key]
        indices, values, shape = parse(
            records, Nfeature_list_sparse=1, feature_list_sparse_types=[dtype]
        )
        sizes = (g("GatherV2", shape, axis, 0) for axis in range(records.rank + 2))
        return [indices, values, *(g("Fill", g.vector([0, x]), blank(g, _MARK)) for x in sizes)], []
    if isinstance(feature, RaggedFeature):
        if feature.partitions:
            raise CannotExportError("a feature list has partitions")
        keys[2] = [feature.value_key or key]
        values, outer, inner = parse(
            g.reshape(records, [-1]), feature_list_ragged_value_types=[dtype],
            feature_list_ragged_split_types=[dtypes.int64],
        )  # fmt: skip
        return [values, inner, *[outer] * records.rank], []
    keys[1] = [key]
    values, lengths = parse(
        records, [feature.allow_missing], Nfeature_list_dense=1, feature_list_dense_types=[dtype],
        feature_list_dense_shapes=[Fixed.of(key, feature).shape],
    )  # fmt: skip
    return [values], [lengths]


@rule("feature_lists")
def _lists(g: Graph, records: Output, features: Any) -> list[Output]:
    found = [_one_list(g, records, *item) for item in sorted(features.items())]
    return [x for side in (0, 1) for parts in found for x in parts[side]]
