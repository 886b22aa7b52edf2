"""The graph of a model's objects, with its functions translated and their captures found."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.ir import types
from headrace._src.ir.nodes import Function, Value
from headrace._src.ops.lookup.lookup_table import LookupInterface
from headrace._src.raw_ops.signatures import RESOURCE
from headrace._src.saved_model import attributes, layout, tracking
from headrace._src.saved_model.writing import functions
from headrace._src.saved_model.writing.functions import FlatTrace
from headrace._src.saved_model.writing.graph import Graph, Output, at_top
from headrace._src.saved_model.writing.resources import BuiltFunction, Table, is_table
from headrace._src.saved_model.writing.rules.state import RandomState
from headrace._src.saved_model.writing.translation import (
    Gradient,
    Library,
    RefusedError,
    Translation,
    Unexportable,
)
from headrace._src.tensor import random_keys
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.variable import Variable
from headrace._src.train.checkpoints.objects import ancestors

_LARGEST_INLINED = 1024  # A constant with more elements is an object, which functions share.
_UNTRACKED = "_captured"  # The root's list of what functions use, and no attribute leads to.


@dataclasses.dataclass
class SavedObject:
    """`target` is a Variable, a Table, an Asset, a constant's array, or anything else."""

    target: Any
    path: str
    message: dict[str, Any] = dataclasses.field(default_factory=dict)
    children: dict[str, int] = dataclasses.field(default_factory=dict)
    dependencies: dict[str, int] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class SavedFunction:
    signature: Any  # Of its `FunctionDef`.
    captures: list[int]
    message: dict[str, Any]


def _cells_of(table: Any) -> Tensor:
    return getattr(table, "_known", table)._cells


def _identity(target: Any) -> int:
    """What a trace captures of an object, which tells that object from all others."""
    tensor = target
    if isinstance(target, Variable):
        tensor = target._handle
    elif isinstance(target, layout.Asset):
        tensor = target.asset_path
    elif isinstance(target, LookupInterface):
        tensor = _cells_of(target)
    if not isinstance(tensor, Tensor):
        return id(target)
    array = tensor._concrete("a SavedModel")
    return id(array.item() if types.role_of(tensor.dtype) else array)


def _user_object(identifier: str) -> dict[str, Any]:
    return {
        "user_object": {"identifier": identifier, "version": {"producer": 1, "min_consumer": 1}}
    }


def _worth_keeping(root: Any) -> dict[int, dict[str, Any]]:
    """The children of each object, by its id, without the lists and dicts of plain values."""
    found, named = [root], [tracking.children_of(root)]
    places = {id(root): 0}
    for children in named:
        for child in children.values():
            if places.setdefault(id(child), len(found)) == len(found):
                found.append(child)
                named.append(tracking.children_of(child))
    numbered = [{name: places[id(x)] for name, x in children.items()} for children in named]
    is_plain = [isinstance(x, list | tuple | Mapping) and len(x) > 0 for x in found]
    kept = ancestors([at for at, plain in enumerate(is_plain) if not plain], numbered)
    return {
        id(x): {name: child for name, child in children.items() if places[id(child)] in kept}
        for x, children in zip(found, named, strict=True)
    }


class ObjectGraph:
    def __init__(self, root: Any, signatures: Mapping[str, FlatTrace], gradients: bool) -> None:
        self.objects: list[SavedObject] = []
        self.library = Library(gradients)
        self.gradients: list[dict[str, str]] = []
        self.functions: dict[str, SavedFunction] = {}
        self.signatures: dict[str, tuple[FlatTrace, SavedFunction]] = {}
        self._numbers: dict[int, int] = {}
        self._traces: dict[int, tuple[Any, FlatTrace, SavedFunction]] = {}
        self._alive: list[Any] = []  # So that no id is used twice.
        children = _worth_keeping(root)
        children[id(root)].pop("signatures", None)
        self._add(root, "")
        for node in self.objects:  # The list grows as it is read.
            for name, child in children.get(id(node.target), {}).items():
                step = name.replace(".", "..").replace("/", ".S")
                node.children[name] = self._add(child, f"{node.path}/{step}".lstrip("/"))
        for number, node in enumerate(list(self.objects)):
            self._describe(number, node)
        self._add_signatures(signatures)

    def _new(self, target: Any, path: str, message: dict[str, Any]) -> int:
        self.objects.append(SavedObject(target, path, message))
        return len(self.objects) - 1

    def _add(self, target: Any, path: str) -> int:
        self._alive.append(target)
        key = _identity(target)
        if key not in self._numbers:
            if isinstance(target, LookupInterface):
                target = Table(_cells_of(target), len(self.objects))
            self._numbers[key] = self._new(target, path, {})
        return self._numbers[key]

    def _describe(self, number: int, node: SavedObject) -> None:
        target = node.target
        if isinstance(target, Variable):
            facts: dict[str, Any] = {"dtype": target.dtype.as_datatype_enum}
            facts |= {"trainable": target.trainable}
            facts |= {"shape": attributes.shape_message(target._type.shape)}
            name = attributes.node_name(target.name.removesuffix(":0"))
            node.message = {"variable": facts | {"name": name}}
        elif isinstance(target, Table):
            self._describe_table(number, node)
        elif isinstance(target, tracking.FUNCTIONS):
            saved = [self.function_of(x)[1] for x in functions.concrete_functions(target)]
            spec = functions.function_spec(functions.parameters_of(target), target.input_signature)
            self._as_function(node, saved, spec)
        elif isinstance(target, tracking.CONCRETE_FUNCTIONS):
            self._as_concrete_function(node, *self.function_of(target))
        elif isinstance(target, list | tuple):
            node.message = _user_object(layout.LIST if isinstance(target, list) else layout.TUPLE)
            if hasattr(target, "_fields"):
                node.message = _user_object(layout.OBJECT)
        elif not isinstance(target, layout.Asset | np.ndarray):  # The top graph describes those.
            node.message = _user_object(
                layout.DICT if isinstance(target, Mapping) else layout.OBJECT
            )

    def _depend(self, node: SavedObject, saved: list[SavedFunction]) -> None:
        """TensorFlow must make what a function captures before the function."""
        node.dependencies = {f"capture_{x}": x for function in saved for x in function.captures}

    def _as_function(self, node: SavedObject, saved: list[SavedFunction], spec: Any) -> None:
        names = [function.signature.name for function in saved]
        node.message = {"function": {"concrete_functions": names, "function_spec": spec}}
        self._depend(node, saved)

    def _as_concrete_function(self, node: SavedObject, trace: Any, saved: SavedFunction) -> None:
        keywords = trace.keywords if isinstance(trace, FlatTrace) else list(trace.arguments)
        is_signature = isinstance(trace, FlatTrace) and not trace.arguments[0] and len(keywords) > 1
        node.message = {
            "bare_concrete_function": {
                "concrete_function_name": saved.signature.name,
                "argument_keywords": keywords,
                "allowed_positional_arguments": 0 if is_signature else len(keywords),
                "function_spec": functions.function_spec(trace.parameters),
            }
        }
        self._depend(node, [saved])

    def _describe_table(self, number: int, node: SavedObject) -> None:
        table: Table = node.target
        node.message = {"resource": {}}
        for name, built in table.functions().items():
            node.children[name] = self._new(None, "", {})
            spec = functions.function_spec(built.parameters, ())
            self._as_function(self.objects[-1], [self._built(built, number)], spec)
        node.dependencies = {"_create_resource": node.children["_create_resource"]}
        if table.is_mutable:
            ids = {}
            roles = "save_function", "restore_function"
            for role, built in zip(roles, table.checkpoint_functions(), strict=True):
                ids[role] = self._new(None, "", {})
                self._as_concrete_function(self.objects[-1], built, self._built(built, number))
            node.message["saveable_objects"] = {"table": ids}

    def _built(self, built: BuiltFunction, number: int) -> SavedFunction:
        g, specs = Graph(), tuple(built.arguments.values())
        given = [g.argument(spec.dtype, shapes.as_shape(spec.shape)) for spec in specs]
        given += [self._argument(g, number)] if built.binds else []
        results = built.build(g, *given)
        return self._keep(
            g, results, built.name, [number] * built.binds, (specs, {}), built.results
        )

    def _keep(
        self, g: Graph, outputs: Any, name: str, captures: list[int], arguments: Any, results: Any
    ) -> SavedFunction:
        stem = "__inference_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        signature = self.library.add(g, outputs, stem, is_shared=False)
        message = {
            "bound_inputs": captures,
            "canonicalized_input_signature": functions.described(name, arguments),
            "output_signature": functions.described(name, results),
        }
        saved = self.functions[signature.name] = SavedFunction(signature, captures, message)
        return saved

    def function_of(self, concrete: Any) -> tuple[FlatTrace, SavedFunction]:
        if id(concrete) not in self._traces:
            trace = functions.flat_trace(concrete)
            self._traces[id(concrete)] = concrete, trace, self._translated(trace)
        return self._traces[id(concrete)][1:]

    def _translated(self, trace: FlatTrace) -> SavedFunction:
        function, g = trace.traced.function, Translation(self.library, is_outermost=True)
        earlier = len(self.library.gradients)
        self._alive.append(trace)
        known = {_identity(variable): variable for variable in trace.traced.variables}
        given: list[Any] = [g.argument(*type_) for type_ in trace.traced.argument_types]
        captures: dict[int, Output] = {}
        for value, tensor in zip(
            function.parameters[len(given) :], trace.traced.captures, strict=True
        ):
            number = self._captured(tensor, known)
            if number is not None:
                captures[number] = captures.get(number) or self._argument(g, number)
                given.append(captures[number])
            elif random_keys.is_stream(tensor._value):
                given.append(RandomState(tensor._value))
            elif types.role_of(tensor.dtype):
                given.append(_unexportable(function, value))
            else:
                given.append(g.constant(tensor._value, tensor.dtype))
        try:
            outputs = g.outputs(g.run(function, given))
        except RefusedError as error:
            raise error.failure.error() from None
        saved = self._keep(g, outputs, trace.name, list(captures), trace.arguments, trace.results)
        needed = set(g.needed(outputs)) if self.library.gradients[earlier:] else set()
        for gradient in self.library.gradients[earlier:]:
            if not gradient.captured or gradient.node in needed:
                self._keep_gradient(gradient, saved.signature.name)
        return saved

    def _keep_gradient(self, gradient: Gradient, forward: str) -> None:
        facts = [{"name": at_top(x), "concrete_function": forward} for x in gradient.captured]
        captures = [self._new(None, "", {"captured_tensor": x}) for x in facts]
        graph, outputs, _, *description = gradient[1:]
        name = self._keep(graph, outputs, "gradient", captures, *description).signature.name
        self.gradients.append({"gradient_func": name, "registered_op_type": gradient.node.gradient})

    def _captured(self, tensor: Tensor, variables: dict[int, Variable]) -> int | None:
        """The number of the object that a capture stands for, if it is one."""
        key, role = _identity(tensor), types.role_of(tensor.dtype)
        if key in self._numbers:
            return self._numbers[key]
        target: Any = None
        if is_table(tensor.dtype):
            target = Table(tensor, len(self.objects))
        elif role == types.VARIABLE and not random_keys.is_stream(tensor._value):
            held = types.contents_of(tensor.dtype)
            if len(held) == 1 and held[0].dtype.as_datatype_enum:
                target = variables[key] if key in variables else Variable._compose(False, (tensor,))
        elif role is None:
            target = layout.Asset._with_path(tensor._value)
            if target is None and tensor._value.size > _LARGEST_INLINED:
                target = tensor._value
        if target is None:
            return None
        root = self.objects[0]
        if _UNTRACKED not in root.children:
            root.children[_UNTRACKED] = self._new(None, _UNTRACKED, _user_object(layout.LIST))
        listed = self.objects[root.children[_UNTRACKED]].children
        place = str(len(listed))
        number = listed[place] = self._numbers[key] = self._new(target, f"{_UNTRACKED}/{place}", {})
        self._describe(number, self.objects[number])
        return number

    def _argument(self, g: Graph, number: int) -> Output:
        target = self.objects[number].target
        if isinstance(target, Variable):
            return g.argument(RESOURCE, (), target._type)
        if isinstance(target, Table):
            return target.marked(g.argument(RESOURCE, ()))
        if isinstance(target, layout.Asset):
            return g.argument(*target.asset_path._type)
        return g.argument(attributes.dtype_of(target), target.shape)

    def _add_signatures(self, signatures: Mapping[str, FlatTrace]) -> None:
        numbers: dict[int, tuple[int, SavedFunction]] = {}
        holder = self._new(None, "signatures", _user_object(layout.SIGNATURES))
        self.objects[0].children["signatures"] = holder
        for key, trace in signatures.items():
            if id(trace) not in numbers:
                saved = self._translated(trace)
                numbers[id(trace)] = self._new(None, "", {}), saved
                self._as_concrete_function(self.objects[-1], trace, saved)
            self.objects[holder].children[key], saved = numbers[id(trace)]
            self.signatures[key] = trace, saved


def _unexportable(function: Function, value: Value) -> Unexportable | None:
    user = next((op for op in function.walk() if value in op.operands), None)
    why = "it uses a dataset, an iterator or a Python object"
    return None if user is None else Unexportable(user, why)
