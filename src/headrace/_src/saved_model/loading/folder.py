"""A SavedModel's folder, read and checked, before any object is made from it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from headrace._src.core.errors import (
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnimplementedError,
)
from headrace._src.formats import files, gfile
from headrace._src.saved_model import layout, protos
from headrace._src.saved_model.loading.library import GraphFunction, Library

# A resource's children that TensorFlow needs, and Headrace does not.
_UNUSED = ("_destroy_resource",)


class NoModelError(NotFoundError, OSError):
    """TensorFlow raises an OSError."""


def _under(folder: str) -> Iterator[str]:
    for parent, folders, others in os.walk(folder):
        yield from (os.path.join(parent, name) for name in (*folders, *others))


def _is_own(path: str, top: str) -> bool:
    """Whether it and all that it holds are ordinary files and folders within `top`."""
    inner = list(_under(path))
    # The walk does not enter a linked folder, in which another link could lead out.
    return not any(os.path.islink(x) and os.path.isdir(x) for x in inner) and all(
        os.path.commonpath([top, os.path.realpath(x)]) == top
        and (os.path.isfile(x) or os.path.isdir(x) or not os.path.exists(x))
        for x in (path, *inner)
    )


class ModelFolder:
    def __init__(self, path: Any, tags: Any = None, allows_files: bool = False) -> None:
        self.path = files.path_of(path)
        with self.reading():
            self._graph_file = gfile.join(self.path, layout.SAVED_MODEL_FILENAME_PB)
            self.meta_graph = self._meta_graph(tags)
            self.nodes = self.meta_graph.object_graph_def.nodes
            self.traces = self.meta_graph.object_graph_def.concrete_functions
            if not self.nodes:
                raise UnimplementedError(
                    f"The SavedModel {self.path} has no objects, as TensorFlow 1 wrote it. Load it "
                    "in TensorFlow 2, and save what that gives with `tf.saved_model.save`."
                )
            self.assets = [self._asset(x.filename) for x in self.meta_graph.asset_file_def]
            readable = None if allows_files else set(map(os.fsencode, self.assets))
            self.library = Library(self.meta_graph.graph_def.library, readable)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Any value in the file may be wrong, and so be out of range or of the wrong type."""
        try:
            yield
        except (
            *(DataLossError, InvalidArgumentError, DecodeError, RecursionError),
            *(ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError),
        ) as error:
            if str(error).startswith("The SavedModel "):
                raise
            why = str(error)[:400].rstrip(".")
            raise DataLossError(f"The SavedModel {self.path} is damaged: {why}.") from error

    def _meta_graph(self, tags: Any) -> Any:
        name = self._graph_file
        if not gfile.exists(name):
            raise NoModelError(f"SavedModel file does not exist at: {name}")
        self._facts = gfile.stat(name)
        if self._facts.length > layout.LARGEST_GRAPH:
            raise DataLossError("its graph is over 2 GB, which no protocol buffer can be")
        index = f"{layout.variables_prefix(self.path)}.index"  # It too is read whole.
        if files.is_file(index) and gfile.stat(index).length > layout.LARGEST_GRAPH:
            raise DataLossError("the index of its Variables is over 2 GB")
        if not files.is_url(name):
            # A device or a pipe might never end.
            for path in (name, *_under(os.path.join(self.path, layout.VARIABLES_DIRECTORY))):
                if not os.path.isfile(path) and (path == name or not os.path.isdir(path)):
                    raise DataLossError(f"{path} is not an ordinary file")
        model = protos.SavedModel.FromString(files.read_bytes(name))
        if model.saved_model_schema_version > layout.SAVED_MODEL_SCHEMA_VERSION:
            raise UnimplementedError(
                f"The SavedModel {self.path} has version {model.saved_model_schema_version} of the "
                "format, which Headrace cannot read."
            )
        if not model.meta_graphs:
            raise DataLossError("it has no graph")
        wanted = None if tags is None else {tags} if isinstance(tags, str) else set(tags)
        found = [set(graph.meta_info_def.tags) for graph in model.meta_graphs]
        if wanted in found or (wanted is None and len(found) == 1):
            return model.meta_graphs[found.index(wanted) if wanted is not None else 0]
        raise ValueError(f"The SavedModel {self.path} has the tags {found}, and not {wanted}.")

    def _asset(self, name: str) -> str:
        path = gfile.join(self.path, layout.ASSETS_DIRECTORY, name)
        is_inside = not os.path.isabs(name) and ".." not in name.replace("\\", "/").split("/")
        if is_inside and not files.is_url(self.path):
            path = os.path.abspath(path)
            is_inside = _is_own(path, os.path.realpath(self.path))
        if not is_inside or files.is_url(name):
            raise PermissionDeniedError(
                f"The SavedModel {self.path} names an asset outside its folder: {name[:200]!r}. "
                "If that is through a link that you trust, load a copy made with `cp -RL`."
            )
        return path

    @property
    def was_replaced(self) -> bool:
        """Whether a save has put another model here since the graph was read."""
        return gfile.exists(self._graph_file) and gfile.stat(self._graph_file) != self._facts

    def node(self, number: int) -> Any:
        if not 0 <= number < len(self.nodes):
            raise DataLossError(f"it has no object {number}")
        return self.nodes[number]

    def children(self, number: int) -> dict[str, int]:
        """Those that a loaded object needs. A function's children are only its traces again."""
        node = self.node(number)
        if node.WhichOneof("kind") not in ("user_object", "resource"):
            return {}
        return {x.local_name: x.node_id for x in node.children if x.local_name not in _UNUSED}

    def trace_names(self, number: int) -> list[str]:
        node = self.node(number)
        if node.HasField("bare_concrete_function"):
            return [node.bare_concrete_function.concrete_function_name]
        return list(node.function.concrete_functions)

    def trace(self, name: str) -> Any:
        if name not in self.traces:
            raise DataLossError(f"it does not describe the function `{name}`")
        return self.traces[name]

    @functools.cached_property
    def reachable(self) -> list[int]:
        """The objects that the root leads to, or that its functions capture."""
        found, seen = [0], {0}
        for number in found:
            captured = [
                x for name in self.trace_names(number) for x in self.trace(name).bound_inputs
            ]
            for other in (*self.children(number).values(), *captured):
                if other not in seen:
                    seen.add(other)
                    found.append(other)
        return found

    @functools.cached_property
    def functions(self) -> list[GraphFunction]:
        """All that the model may run."""
        with self.reading():
            names = [name for number in self.reachable for name in self.trace_names(number)]
            return self.library.needed_by(names)

    @property
    def missing_ops(self) -> list[str]:
        return sorted({op for function in self.functions for op in function.lacks})
