"""`tf.saved_model.load`: makes the objects that a SavedModel describes."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.errors import AbortedError, DataLossError, OpError, UnimplementedError
from headrace._src.core.sites import public
from headrace._src.formats import tensor_protos
from headrace._src.ir.types import blank_array
from headrace._src.ops.lookup.lookup_table import LookupInterface
from headrace._src.raw_ops.state import fill_table
from headrace._src.saved_model import attributes, layout, structures
from headrace._src.saved_model.loading import gradients
from headrace._src.saved_model.loading.folder import ModelFolder
from headrace._src.saved_model.loading.functions import (
    LoadedConcreteFunction,
    LoadedFunction,
    SavedTrace,
    read_parameters,
)
from headrace._src.saved_model.loading.library import file_access_error
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import suspended
from headrace._src.tensor.variable import Variable
from headrace._src.train.checkpoints import saved_graph
from headrace._src.train.trackable import AutoTrackable

_LONGEST_LIST = 1_000_000
_MOST_REREADS = 8
# Besides the ops on tables, all that loading itself runs. None can loop, or make a large tensor.
_SETTING_UP = """Cast Const Identity IdentityN NoOp PartitionedCall StatefulPartitionedCall Reshape
ExpandDims ReadVariableOp AssignVariableOp""".split()
_CONTAINERS = {layout.LIST: list, layout.TUPLE: list, layout.DICT: dict, layout.SIGNATURES: dict}


class LoadedObject(AutoTrackable):
    """Has the Variables, functions and parts of the object that was saved, by the same names."""


class CallableLoadedObject(LoadedObject):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class Loader:
    def __init__(self, folder: ModelFolder, options: layout.LoadOptions) -> None:
        self.folder = folder
        self._options = options
        self._objects: dict[int, Any] = {}
        self._contents: dict[int, Any] = {}  # Of lists and dicts, which get their items last.
        self._being_made: set[int] = set()
        self.trace = functools.cache(self._trace)
        self._values = {}
        if not options.experimental_skip_checkpoint:
            self._values = saved_graph.load(layout.variables_prefix(folder.path)).values
        folder.library.with_gradient = functools.partial(gradients.with_saved_gradient, self)

    def load(self) -> Any:
        folder = self.folder
        for number in folder.reachable:
            self.object(number)
        for number in folder.reachable:
            self._add_children(number)
        for number in folder.reachable:
            if "_initialize" in folder.children(number) and folder.node(number).HasField(
                "resource"
            ):
                self._run(number, "_initialize")
        return self.object(0)

    def object(self, number: int) -> Any:
        if number not in self._objects:
            node = self.folder.node(number)
            kind = node.WhichOneof("kind")
            if kind not in self._MAKERS or number in self._being_made:
                raise DataLossError(f"object {number} cannot be made")
            self._being_made.add(number)
            self._objects[number] = self._MAKERS[kind](self, number, getattr(node, kind))
        return self._objects[number]

    def _user_object(self, number: int, message: Any) -> Any:
        if message.identifier in _CONTAINERS and number:
            contents = _CONTAINERS[message.identifier]()
            self._contents[number] = contents
            is_fixed = message.identifier == layout.SIGNATURES
            return types.MappingProxyType(contents) if is_fixed else contents
        is_callable = "__call__" in self.folder.children(number)
        return CallableLoadedObject() if is_callable else LoadedObject()

    def _add_children(self, number: int) -> None:
        made = self._contents.get(number, self._objects[number])
        children = {name: self.object(x) for name, x in self.folder.children(number).items()}
        if isinstance(made, list):
            places = {int(name): child for name, child in children.items() if name.isdecimal()}
            if max(places, default=0) > _LONGEST_LIST:
                raise DataLossError(f"a list has over {_LONGEST_LIST:,} items")
            made += map(places.get, range(max(places, default=-1) + 1))
        elif isinstance(made, dict | LoadedObject):
            (made if isinstance(made, dict) else vars(made)).update(children)

    def _saved_arrays(self, number: int, count: int) -> Sequence[Any] | None:
        saved = self._values.get(number)
        if saved is not None and len(saved.arrays or ()) != count:
            raise DataLossError(f"`{saved.key}` is not a value of its object")
        return saved and saved.arrays

    def _variable(self, number: int, message: Any) -> Variable:
        dtype, shape = attributes.read_dtype(message.dtype), attributes.read_shape(message.shape)
        saved, options = self._saved_arrays(number, 1), self._options
        if saved is None:
            if not (options.allow_partial_checkpoint or options.experimental_skip_checkpoint):
                raise DataLossError(f"the Variable `{message.name}` has no value")
            saved = [blank_array(dtype, [dim or 0 for dim in shape or ()])]
        (array,) = saved
        if attributes.dtype_of(array) is not dtype:
            raise DataLossError(f"the value of `{message.name}` has another dtype")
        if not shapes.are_compatible(shape, array.shape):
            raise DataLossError(f"the value of `{message.name}` has another shape")
        name, open_shape = message.name or None, shapes.TensorShape(shape)
        return Variable(Tensor(array, dtype), message.trainable, name=name, shape=open_shape)

    def _asset(self, number: int, message: Any) -> layout.Asset:
        return layout.Asset(self.folder.assets[message.asset_file_def_index])

    @functools.cached_property
    def _graph_nodes(self) -> dict[str, Any]:
        return {node.name: node for node in self.folder.meta_graph.graph_def.node}

    def _constant(self, number: int, message: Any) -> Tensor:
        value = self._graph_nodes[message.operation].attr["value"].tensor
        self.folder.library.count_constant(value)
        return Tensor(tensor_protos.make_ndarray(value), attributes.read_dtype(value.dtype))

    def _trace(self, name: str) -> SavedTrace:
        message = self.folder.trace(name)
        bound = list(message.bound_inputs)
        return SavedTrace(self.folder.library[name], message, lambda: list(map(self.object, bound)))

    def _function(self, number: int, message: Any) -> LoadedFunction:
        traces, lost = [], []
        for name in message.concrete_functions:
            try:
                traces.append(self.trace(name))
            except structures.UnsupportedValueError as error:
                lost.append(str(error))
        return LoadedFunction(traces, message.function_spec, lost)

    def _concrete_function(self, number: int, message: Any) -> Any:
        try:
            trace = self.trace(message.concrete_function_name)
        except structures.UnsupportedValueError as error:
            return LoadedFunction([], message.function_spec, [str(error)])
        parameters = read_parameters(message.function_spec)
        # TensorFlow checks no shapes here, and programs rely on that with Keras's signatures. But
        # Headrace's own graphs have every known size built in.
        is_ours = self.folder.meta_graph.meta_info_def.tensorflow_git_version.startswith("headrace")
        return LoadedConcreteFunction(trace, parameters, message.argument_keywords, not is_ours)

    def _run(self, number: int, child: str) -> Any:
        """Runs one of a resource's functions op by op, as it runs only once."""
        (name,) = self.folder.trace_names(self.folder.children(number)[child])
        called = self.folder.library.needed_by([name])
        ops = {node.entry.name for function in called for node in function.nodes.values()}
        if self._options.allow_file_access:
            ops.discard("StringJoin")  # It makes a file's name, but could double a text for ever.
        others = sorted(op for op in ops if "Table" not in op and op not in _SETTING_UP)
        if others:
            raise UnimplementedError(
                f"Headrace loads no resources other than tables of constants and of files, and "
                f"one is made with {', '.join(others)}."
            )
        return self.trace(name).apply()

    def _resource(self, number: int, message: Any) -> Any:
        made = self._run(number, "_create_resource")
        if not isinstance(made, LookupInterface):
            raise UnimplementedError("Headrace loads no resources other than tables.")
        saved = self._saved_arrays(number, 2)
        if saved is not None:
            fill_table(made, *map(Tensor, saved, (made.key_dtype, made.value_dtype)))
        return made

    _MAKERS: Any = types.MappingProxyType(
        {
            **{"user_object": _user_object, "variable": _variable, "asset": _asset},
            **{"constant": _constant, "resource": _resource, "function": _function},
            "bare_concrete_function": _concrete_function,
        }
    )

    def refuse_file_access(self) -> None:
        """Whether an op reads an asset shows when it is traced, so that is done now."""
        folder, library = self.folder, self.folder.library
        of_resources = {
            child
            for number in folder.reachable
            if folder.node(number).HasField("resource")
            for child in folder.children(number).values()
        }
        for number in set(folder.reachable) - of_resources:
            for name in folder.trace_names(number):
                called = library.needed_by([name])
                if any(library.restricts(x) for each in called for x in each.nodes.values()):
                    self.trace(name).compiled.get_concrete_function()


def load_folder(folder: ModelFolder, options: layout.LoadOptions) -> Any:
    if folder.missing_ops:
        raise UnimplementedError(
            f"The SavedModel {folder.path} needs ops that Headrace lacks: "
            f"{', '.join(folder.missing_ops)}."
        )
    nodes = [node for function in folder.functions for node in function.nodes.values()]
    restricted = [node.entry for node in nodes if folder.library.restricts(node)]
    if any(not entry.reads for entry in restricted):
        raise file_access_error({entry.name for entry in restricted if not entry.reads})
    with suspended(), folder.reading():
        loader = Loader(folder, options)
        root = loader.load()
        if restricted:
            loader.refuse_file_access()
        if isinstance(root, LoadedObject):
            facts = folder.meta_graph.meta_info_def
            signatures = vars(root).setdefault("signatures", types.MappingProxyType({}))
            is_named = isinstance(signatures, types.MappingProxyType)
            if not is_named or not all(map(callable, signatures.values())):
                raise DataLossError("its signatures are not functions")
            root.tensorflow_version = facts.tensorflow_version
            root.tensorflow_git_version = facts.tensorflow_git_version
            if options.experimental_load_function_aliases:
                root.function_aliases = _aliases(loader, facts.function_aliases)
    return root


def _aliases(loader: Loader, names: Any) -> dict[str, list[LoadedConcreteFunction]]:
    found: dict[str, list[LoadedConcreteFunction]] = {}
    for name, alias in sorted(names.items()):
        parameters = read_parameters(loader.folder.node(0).function.function_spec)
        found.setdefault(alias, []).append(LoadedConcreteFunction(loader.trace(name), parameters))
    return found


@public
def load(export_dir: Any, tags: Any = None, options: layout.LoadOptions | None = None) -> Any:
    """The object that a SavedModel holds, with its Variables, its functions and `signatures`.

    It runs no Python from the folder. A function is compiled when it is first called.
    """
    options = options or layout.LoadOptions()
    for _ in range(_MOST_REREADS):
        folder = ModelFolder(export_dir, tags, options.allow_file_access)
        try:
            root = load_folder(folder, options)
        except OpError:
            if not folder.was_replaced:
                raise
        if not folder.was_replaced:  # Otherwise the graph and the values may be of two models.
            return root
    raise AbortedError(f"The SavedModel {folder.path} is being replaced again and again.")
