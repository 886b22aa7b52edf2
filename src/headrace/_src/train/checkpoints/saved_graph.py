"""The graph of objects that a checkpoint stores beside its values, as TensorFlow writes it.

Node 0 is the root. A node has named children, and attributes that give the keys of its values.
"""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from headrace._src.core import dtypes
from headrace._src.core.errors import AbortedError, DataLossError, UnimplementedError
from headrace._src.formats import bundle, protos
from headrace._src.ir.types import object_scalar
from headrace._src.train.checkpoints import objects

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
SAVE_COUNTER = "save_counter"
_MOST_REREADS = 8


def serialize(roots: list[Any]) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint of `roots`, which together are node 0."""
    nodes = objects.walk_to_save(roots)
    graph = protos.TrackableObjectGraph()
    arrays = {}
    for node in nodes:
        message = graph.nodes.add(has_checkpoint_values={"value": True})
        for name, child in node.children.items():
            message.children.add(node_id=child, local_name=name)
        state = objects.state_of(node.target)
        if state is not None:
            key = f"{node.path}/.ATTRIBUTES/{state.attribute}"
            message.attributes.add(name=state.attribute, checkpoint_key=key, full_name=state.name)
            suffixed = zip(objects.SUFFIXES[state.attribute], state.save(), strict=True)
            arrays.update({key + suffix: array for suffix, array in suffixed})
    return {GRAPH_KEY: object_scalar(graph.SerializeToString()), **arrays}


class SavedValue(NamedTuple):
    """`arrays` is None for a value that only TensorFlow can read."""

    attribute: str
    key: str
    arrays: list[np.ndarray] | None


class SavedGraph(NamedTuple):
    prefix: str
    children: list[dict[str, int]]
    values: dict[int, SavedValue]


def load(prefix: str) -> SavedGraph:
    """Reads and checks a whole checkpoint, so that nothing later depends on its files."""
    for _ in range(_MOST_REREADS):
        with contextlib.suppress(AbortedError):  # A writer replaced it in its store meanwhile.
            return _load(prefix)
    return _load(prefix)


def _load(prefix: str) -> SavedGraph:
    reader = bundle.BundleReader(prefix)
    if GRAPH_KEY not in reader:
        raise UnimplementedError(
            f"Checkpoint {prefix} was not written by `tf.train.Checkpoint`, so it has no objects. "
            "Read its values with `tf.train.load_variable`."
        )
    nodes = _read_nodes(reader)
    children = [{child.local_name: child.node_id for child in node.children} for node in nodes]
    values = {
        number: _read_value(reader, attribute)
        for number, node in enumerate(nodes)
        for attribute in node.attributes
        if attribute.name != "OBJECT_CONFIG_JSON"  # Old versions of Keras wrote this note.
    }
    return SavedGraph(prefix, children, values)


def _read_nodes(reader: bundle.BundleReader) -> Any:
    damaged = DataLossError(f"Checkpoint {reader.prefix} is damaged in its graph of objects.")
    if reader.dtype(GRAPH_KEY) is not dtypes.string or reader.shape(GRAPH_KEY):
        raise damaged
    try:
        nodes = protos.TrackableObjectGraph.FromString(reader.read(GRAPH_KEY)[()]).nodes
    except DecodeError:
        raise damaged from None
    targets = [child.node_id for node in nodes for child in node.children]
    if not all(0 <= target < len(nodes) for target in [0, *targets]):
        raise damaged
    return nodes


def _read_value(reader: bundle.BundleReader, attribute: Any) -> SavedValue:
    key, arrays = attribute.checkpoint_key, None
    if attribute.name in objects.SUFFIXES:
        try:
            arrays = [reader.read(key + suffix) for suffix in objects.SUFFIXES[attribute.name]]
        except UnimplementedError:
            pass  # That matters only if some object asks for it.
    return SavedValue(attribute.name, key, arrays)
