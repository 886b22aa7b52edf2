"""An element's spec as plain data. Reading one back runs no code and imports nothing."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from headrace._src.core import nests, trees
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.sparse.tensor import SparseTensorSpec

_SPECS: dict[str, Any] = {
    "tensor": TensorSpec,
    "ragged": RaggedTensorSpec,
    "sparse": SparseTensorSpec,
}


def outline_of(spec: Any) -> Any:
    if spec is None:
        return None
    for kind, cls in _SPECS.items():
        if isinstance(spec, cls):
            facts = [None if spec.shape.rank is None else list(spec.shape), spec.dtype.name]
            if cls is RaggedTensorSpec:
                facts += [spec.ragged_rank, spec.row_splits_dtype.name]
            return [kind, *facts]
    if isinstance(spec, TypeSpec):
        what = f"Only dense, ragged and sparse tensors can go in a file, not a {spec}."
        raise TypeError(explained(what, "Batch each window, or `flat_map` it, first."))
    if isinstance(spec, Mapping):
        keys = nests.sorted_keys(spec)
        return ["dict", [[_key_outline(key), outline_of(spec[key])] for key in keys]]
    names, children = trees.split(spec)  # type: ignore[misc]
    names, inner = names or getattr(spec, "_fields", None), list(map(outline_of, children))
    return ["named", type(spec).__name__, list(names), inner] if names else ["tuple", inner]


def _key_outline(key: Any) -> Any:
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    if isinstance(key, tuple):
        return list(map(_key_outline, key))
    if key is None or isinstance(key, str | int | float):
        return key
    raise TypeError(f"A dict key of a stored element must be a string or a number, not {key!r}.")


def _key_from(outline: Any) -> Any:
    if isinstance(outline, dict):
        return bytes.fromhex(outline["bytes"])
    return tuple(map(_key_from, outline)) if isinstance(outline, list) else outline


def spec_from(outline: Any) -> Any:
    """A named tuple or a dataclass comes back as a new named tuple of its name and fields."""
    if outline is None:
        return None
    kind, *facts = outline
    if kind == "dict":
        return {_key_from(key): spec_from(inner) for key, inner in facts[0]}
    if kind == "tuple":
        return tuple(map(spec_from, facts[0]))
    if kind == "named":
        return collections.namedtuple(facts[0], facts[1], rename=True)(*map(spec_from, facts[2]))
    return _SPECS[kind](*facts)


def unnamed(spec: Any) -> Any:
    """The spec with plain tuples and dicts, to compare with one whose classes are lost."""
    if spec is None or isinstance(spec, TypeSpec):
        return spec
    if isinstance(spec, Mapping):
        return {key: unnamed(inner) for key, inner in spec.items()}
    return tuple(map(unnamed, trees.split(spec)[1]))  # type: ignore[index]
