"""The names under which Keras's HDF5 format stores specs."""

from __future__ import annotations

import types

from headrace._src.core.specs import TensorSpec
from headrace._src.ops.ragged import RaggedTensorSpec
from headrace._src.ops.sparse import SparseTensorSpec

_SPECS = {f"tf.{cls.__name__}": cls for cls in (TensorSpec, RaggedTensorSpec, SparseTensorSpec)}


def get_name(cls: type) -> str:
    if cls not in _SPECS.values():
        raise ValueError(f"A {cls.__name__} cannot be stored in a Keras model's configuration.")
    return f"tf.{cls.__name__}"


def lookup(name: str) -> types.SimpleNamespace:
    if name not in _SPECS:
        raise ValueError(f"Unknown spec {name!r}. There are: {', '.join(_SPECS)}.")
    return types.SimpleNamespace(_deserialize=lambda fields: _SPECS[name](*fields))
