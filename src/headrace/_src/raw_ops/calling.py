"""`tf.raw_ops`: each entry of the table as a function that takes keywords."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.sites import public
from headrace._src.raw_ops.signatures import GRAPH_DTYPES, OpSignature
from headrace._src.raw_ops.table import entries
from headrace._src.tensor.box import Operand
from headrace._src.tensor.conversion import convert

_NOT_TENSORS = ("resource", "variant")
# Where TensorFlow's Python has other keywords than the names in a graph.
_KEYWORDS = {
    **{
        name: {"reduction_indices": "axis"}
        for name in "All Any EuclideanNorm Max Mean Min Prod Sum".split()
    },
    "ExpandDims": {"dim": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Split": {"split_dim": "axis"},
    "SplitV": {"split_dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Where": {"input": "condition"},
}


def _attribute(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return [_attribute(kind[5:-1], item) for item in value]
    if kind == "type":
        return dtypes.as_dtype(value)
    if kind == "shape":
        return shapes.as_shape(value)
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _inputs(signature: OpSignature, given: list[Any]) -> list[Any]:
    """Python values take the dtype of the tensors that share their type."""
    known = dict(GRAPH_DTYPES)
    for argument, value in zip(signature.inputs, given, strict=True):
        if argument.number or not argument.is_list:
            for item in value if argument.is_list else [value]:
                if isinstance(item, Operand):
                    known.setdefault(argument.type, item.dtype)

    def tensor(value: Any, kind: str, is_shared: bool) -> Any:
        if kind in _NOT_TENSORS or not is_shared:
            return value if kind in _NOT_TENSORS else convert(value)
        result = convert(value, known.get(kind))
        known.setdefault(kind, result.dtype)
        return result

    return [
        [tensor(item, x.type, bool(x.number)) for item in value]
        if x.is_list
        else tensor(value, x.type, True)
        for x, value in zip(signature.inputs, given, strict=True)
    ]


def names() -> list[str]:
    """The ops that can be called. Those that take functions only occur in saved graphs."""
    return [
        name
        for name, entry in entries().items()
        if not any("func" in kind for kind in entry.signature.kinds.values())
    ]


@functools.cache
def raw_op(name: str) -> Callable[..., Any]:
    entry = entries()[name]
    signature = entry.signature
    fields = [output.name for output in signature.outputs]
    outputs: Any = collections.namedtuple(name, fields, rename=True)  # type: ignore[misc]
    settable = [attr for attr in signature.kinds if attr not in signature.inferred]
    in_graphs = [*(x.name for x in signature.inputs), *settable]
    accepted = {_KEYWORDS.get(name, {}).get(x, x): x for x in in_graphs}

    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("name", None)
        unknown = kwargs.keys() - accepted
        kwargs = {accepted.get(k, k): v for k, v in kwargs.items()}
        kwargs = {k: v for k, v in kwargs.items() if v is not None or k not in signature.defaults}
        missing = [x for x in in_graphs if x not in kwargs and x not in signature.defaults]
        if args or missing or unknown:
            raise TypeError(f"`{name}` takes only the keyword arguments {', '.join(accepted)}.")
        inputs = _inputs(signature, [kwargs.pop(x.name) for x in signature.inputs])
        attrs = {attr: _attribute(signature.kinds[attr], x) for attr, x in kwargs.items()}
        results = entry.apply(inputs, signature.defaults | signature.infer(inputs) | attrs)
        return outputs(*results) if len(fields) > 1 else results[0] if fields else None

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"TensorFlow's `{name}`, with the keyword arguments {', '.join(accepted)}."
    return public(call)
