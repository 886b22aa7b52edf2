"""A whole model: its objects, the top graph that a server runs, and the values of its Variables."""

from __future__ import annotations

import itertools
import os
from typing import Any

import numpy as np
from google.protobuf.message import EncodeError

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.core.specs import TensorSpec
from headrace._src.core.version import GIT_VERSION, TENSORFLOW_VERSION
from headrace._src.formats import files
from headrace._src.formats import protos as checkpoint_protos
from headrace._src.ir.types import object_scalar
from headrace._src.ops.sparse.tensor import SparseTensorSpec
from headrace._src.saved_model import attributes, layout, protos, structures
from headrace._src.saved_model.writing.graph import Graph, Node, Output, at_top
from headrace._src.saved_model.writing.objects import ObjectGraph, SavedObject
from headrace._src.saved_model.writing.resources import Table
from headrace._src.saved_model.writing.rules import state
from headrace._src.tensor.variable import Variable
from headrace._src.train.checkpoints.saved_graph import GRAPH_KEY

_GRAPH_VERSION = 2474  # What the release of TensorFlow that we follow gives its graphs.
_INIT_OP = "__saved_model_init_op"
_SAVER_V2 = 2


def _references(named: dict[str, int]) -> list[dict[str, Any]]:
    return [{"node_id": number, "local_name": name} for name, number in named.items()]


def _info(x: Output, shape: Any) -> dict[str, Any]:
    known = attributes.shape_message(shapes.as_shape(shape))
    return {"name": at_top(x), "dtype": x.dtype.as_datatype_enum, "tensor_shape": known}


def _output_info(spec: Any, outputs: Any) -> dict[str, Any]:
    parts = [_info(next(outputs), part.shape) for part in structures.component_specs(spec)]
    if isinstance(spec, TensorSpec):
        return parts[0]
    if not isinstance(spec, SparseTensorSpec):
        return {
            "composite_tensor": {"type_spec": structures.spec_message(spec), "components": parts}
        }
    fields = "indices_tensor_name", "values_tensor_name", "dense_shape_tensor_name"
    return {
        "coo_sparse": {field: part["name"] for field, part in zip(fields, parts, strict=True)},
        "dtype": spec.dtype.as_datatype_enum,
        "tensor_shape": attributes.shape_message(shapes.as_shape(spec.shape)),
    }


class Model:
    """`arrays` are the checkpoint's, and `assets` each file's path by its name in the model."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.assets: dict[str, str] = {}
        self._graph, self._top = graph, Graph()
        self._labels: set[str] = set()
        self._asset_files: list[dict[str, Any]] = []
        self._checkpoint = checkpoint_protos.TrackableObjectGraph()
        self._tensors = [self._declare(*pair) for pair in enumerate(graph.objects)]
        self.arrays[GRAPH_KEY] = object_scalar(self._checkpoint.SerializeToString())

    def _fresh(self, name: str, label: str, **attrs: Any) -> Output:
        """An op that a server feeds or finds by its name, and so must not be shared."""
        made = self._top.unshared(name, **attrs)
        made.node.name = label if label not in self._labels else f"{label}_{len(self._top.nodes)}"
        self._labels.add(made.node.name)
        return made

    def _variable(self, label: str, dtype: DType, shape: Shape | None) -> Output:
        """Converters find a Variable's node by the name that it shares."""
        made = self._fresh("VarHandleOp", label, dtype=dtype, shape=shape)
        assert made.node is not None
        made.node.attrs["shared_name"] = made.node.name
        return made

    def _declare(self, number: int, node: SavedObject) -> Output | None:
        target, g = node.target, self._top
        saved = self._checkpoint.nodes.add(children=_references(node.children))
        saved.has_checkpoint_values.value = True
        if isinstance(target, Variable):
            key, name = f"{node.path}/.ATTRIBUTES/VARIABLE_VALUE", node.message["variable"]["name"]
            saved.attributes.add(name="VARIABLE_VALUE", full_name=name, checkpoint_key=key)
            self.arrays[key] = target._concrete("a SavedModel")
            return self._variable(f"{name}/handle_{number}", *target._type)
        if isinstance(target, Table):
            if target.is_mutable:
                key = f"{node.path}/.ATTRIBUTES/table"
                saved.attributes.add(name="table", checkpoint_key=key)
                self.arrays[f"{key}-keys"], self.arrays[f"{key}-values"] = target.entries()
            return target.create(g, target.name)
        if isinstance(target, np.ndarray):
            made = g.constant(target, attributes.dtype_of(target))
            node.message = {"constant": {"operation": at_top(made).partition(":")[0]}}
            return made
        return self._declare_asset(node) if isinstance(target, layout.Asset) else None

    def _declare_asset(self, node: SavedObject) -> Output:
        source = files.path_of(node.target.asset_path)
        stem = name = os.path.basename(source.rstrip("/"))
        while self.assets.setdefault(name, source) != source:
            name = f"{stem}{len(self._asset_files)}{name[len(stem) :]}"
        # A server feeds the path only while it restores and initialises, so a Variable keeps it.
        path = self._fresh("Placeholder", "asset_path", dtype=dtypes.string, shape=())
        g, kept = self._top, self._variable(f"asset_{len(self._asset_files)}", dtypes.string, ())
        g("AssignVariableOp", kept, path)
        g.effects.append(g.nodes[-1])
        node.message = {"asset": {"asset_file_def_index": len(self._asset_files)}}
        self._asset_files.append({"tensor_info": {"name": at_top(path)}, "filename": name})
        return g("ReadVariableOp", kept, dtype=dtypes.string)

    def _call(self, saved: Any, inputs: list[Output]) -> list[Output]:
        given = [*inputs, *(self._tensors[number] for number in saved.captures)]
        types = [attributes.read_dtype(x.type) for x in saved.signature.output_arg]
        return self._top("StatefulPartitionedCall", given, Tout=types, f=saved.signature.name)

    def _after(self, nodes: list[Node], label: str) -> str:
        g = self._top
        g.unshared("NoOp")
        g.nodes[-1].name, g.nodes[-1].after = label, nodes
        return label

    def _initialisation(self) -> dict[str, Any]:
        steps = list(self._top.effects)
        for node in self._graph.objects:
            if isinstance(node.target, Table):
                child = self._graph.objects[node.children["_initialize"]]
                (name,) = child.message["function"]["concrete_functions"]
                self._call(self._graph.functions[name], [])
                steps.append(self._top.nodes[-1])
        info = {"name": self._after(steps, "init_all"), "tensor_shape": {"unknown_rank": True}}
        return {"outputs": {_INIT_OP: info}}

    def _signature(self, key: str) -> dict[str, Any]:
        trace, saved = self._graph.signatures[key]
        inputs, infos = [], {}
        for name, spec in zip(trace.keywords, trace.arguments[1].values(), strict=True):
            label, shape = attributes.node_name(f"{key}_{name}"), shapes.as_shape(spec.shape)
            inputs.append(self._fresh("Placeholder", label, dtype=spec.dtype, shape=shape))
            infos[name] = _info(inputs[-1], spec.shape)
        results = self._call(saved, inputs)
        parts = map(structures.component_specs, structures.specs_in(trace.results))
        for result, spec in zip(results, itertools.chain(*parts), strict=True):
            result.shape = shapes.as_shape(spec.shape)
        found = iter(results)
        outputs = {name: _output_info(trace.results[name], found) for name in sorted(trace.results)}
        return {"inputs": infos, "outputs": outputs, "method_name": layout.PREDICT_METHOD_NAME}

    def _saver(self) -> dict[str, Any]:
        g, keys = self._top, [key for key in self.arrays if key != GRAPH_KEY]
        prefix = self._fresh("Placeholder", "saver_filename", dtype=dtypes.string, shape=())
        types = [attributes.dtype_of(self.arrays[key]) for key in keys]
        restored = iter(
            g("RestoreV2", prefix, keys, [""] * len(keys), dtypes=types) if keys else ()
        )
        steps, values = [], []
        for node, handle in zip(self._graph.objects, self._tensors, strict=True):
            if isinstance(node.target, Variable):
                g("AssignVariableOp", handle, next(restored))
                steps.append(g.nodes[-1])
                values.append(g("ReadVariableOp", handle, dtype=node.target.dtype))
            elif isinstance(node.target, Table) and node.target.is_mutable and handle is not None:
                g("LookupTableImportV2", handle, next(restored), next(restored))
                steps.append(g.nodes[-1])
                values += state.entries(g, handle)
        values.append(g.constant(self.arrays[GRAPH_KEY]))
        g("SaveV2", prefix, [*keys, GRAPH_KEY], [""] * len(values), values)
        saving, saved = g.nodes[-1], g("Identity", prefix)
        saved.node.after.append(saving)
        return {
            "filename_tensor_name": at_top(prefix),
            "save_tensor_name": at_top(saved),
            "restore_op_name": self._after(steps, "restore_all"),
            "version": _SAVER_V2,
        }

    def serialized(self, tags: list[str], aliases: dict[str, str]) -> bytes:
        graph = self._graph
        signatures = {key: self._signature(key) for key in graph.signatures}
        signatures[_INIT_OP] = self._initialisation()
        saver = self._saver()
        objects = [
            node.message
            | {
                "children": _references(node.children),
                "dependencies": _references(node.dependencies),
            }
            for node in graph.objects
        ]
        model = protos.SavedModel(saved_model_schema_version=layout.SAVED_MODEL_SCHEMA_VERSION)
        model.meta_graphs.add(
            meta_info_def={
                "tags": tags,
                "tensorflow_version": TENSORFLOW_VERSION,
                "tensorflow_git_version": GIT_VERSION,
                "stripped_default_attrs": True,
                "function_aliases": aliases,
            },
            graph_def={
                "node": [node.message(at_top) for node in self._top.nodes],
                "library": {
                    "function": graph.library.functions,
                    "registered_gradients": graph.gradients,
                },
                "versions": {"producer": _GRAPH_VERSION, "min_consumer": 12},
            },
            saver_def=saver,
            signature_def=signatures,
            asset_file_def=self._asset_files,
            object_graph_def={
                "nodes": objects,
                "concrete_functions": {name: x.message for name, x in graph.functions.items()},
            },
        )
        try:
            data = model.SerializeToString(deterministic=True)
        except EncodeError:
            data = None
        if data is None or len(data) > layout.LARGEST_GRAPH:
            raise ValueError(
                "The model's graph is over 2 GB, which no protocol buffer can be. Keep large "
                "constants in Variables."
            )
        return data
