"""A graph of TensorFlow's ops under construction, and its messages."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.ir.types import TensorType
from headrace._src.raw_ops.signatures import GRAPH_DTYPES, RESOURCE, OpSignature, signature_of
from headrace._src.saved_model import attributes, protos

Dim = Any  # A Python int, or an integer scalar of the graph.

# What holds every value of a dtype that some kernel does not take.
_WIDER = {
    **dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16"], dtypes.int32),
    **dict.fromkeys(["int32", "uint32", "uint64"], dtypes.int64),
    **dict.fromkeys(["float16", "bfloat16"], dtypes.float32),
    "float32": dtypes.float64,
}
# As int64, the upper half of uint64 would be negative.
_NEED_ORDER = frozenset(
    """ArgMax ArgMin FloorDiv FloorMod Less LessEqual LowerBound Max Maximum MaxPool Min Minimum
    RightShift TensorScatterMax TensorScatterMin TopKV2 UpperBound AsString""".split()
)
_READ_FILES = ("ReadFile", "MatchingFiles")  # They are not marked as having state.


class CannotExportError(Exception):
    """A rule cannot express this use. Its text, if any, says why."""


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Output]:
    def apply(x: Output, y: Any) -> Output:
        return x.graph(name, y, x) if is_reflected else x.graph(name, x, y)

    return apply


class Output:
    """A tensor of a graph. `origin` is what a rule wants later rules to know of how it was made."""

    def __init__(self, graph: Graph, dtype: DType, node: Node | None, place: int, label: str):
        self.graph, self.dtype = graph, dtype
        self.node, self.place, self.label = node, place, label
        self.shape: Shape | None = None
        self.value: np.ndarray | None = None  # If it is a constant.
        self.contents: TensorType | None = None  # If it is a Variable.
        self.origin: tuple[Any, ...] = ("",)

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise CannotExportError("it needs a rank that is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def known(self) -> Any:
        """The Python value of a constant, for an attribute."""
        if self.value is None:
            raise CannotExportError("TensorFlow needs one of its arguments to be a constant")
        return self.value.tolist()

    __add__, __radd__ = _operator("AddV2"), _operator("AddV2", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __floordiv__ = _operator("FloorDiv")
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Less", True), _operator("LessEqual", True)


class Node:
    def __init__(self, name: str, signature: OpSignature, inputs: list[Output], attrs: Any) -> None:
        self.name, self.signature, self.inputs, self.attrs = name, signature, inputs, attrs
        self.after: list[Node] = []
        self.outputs: list[Output] = []
        self.is_stateful = signature.is_stateful
        self.role = ""  # As `Graph.in_order` was told.
        self.gradient = ""  # The name of its custom gradient, if it has one.

    def message(self, reference: Callable[[Output], str]) -> dict[str, Any]:
        signature = self.signature
        attrs = {
            name: attributes.attribute_message(signature.kinds[name], value)
            for name, value in self.attrs.items()
            if name not in signature.defaults or signature.defaults[name] != value
        }
        if any(output.shape is not None for output in self.outputs):
            known = [output.shape for output in self.outputs]
            attrs["_output_shapes"] = attributes.attribute_message("list(shape)", known)
        if self.gradient:
            attrs["_gradient_op_type"] = attributes.attribute_message("string", self.gradient)
        inputs = [*map(reference, self.inputs), *(f"^{node.name}" for node in self.after)]
        return {"name": self.name, "op": signature.name, "input": inputs, "attr": attrs}


def _flat(inputs: Iterable[Any]) -> list[Output]:
    return [x for item in inputs for x in (item if isinstance(item, list) else [item])]


def _key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            tuple(value.flat) if value.dtype == object else value.tobytes(),
        )
    return tuple(map(_key, value)) if isinstance(value, list | tuple) else value


def size_dtype(shape: Shape | None) -> DType:
    """int32 suits converters best. But an empty tensor may hold a vast sparse dimension."""
    return dtypes.int64 if 0 in (shape or ()) else dtypes.int32


class Graph:
    """Calling it adds an op, and gives its output, or a list with an item for each.

    An input may be a Python value. Equal ops without state are added once.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.arguments: list[Output] = []
        self.effects: list[Node] = []  # They run even if nothing uses their results.
        self._counts: collections.Counter[str] = collections.Counter()
        self._shared: dict[Hashable, Any] = {}
        self._last_write: list[Node] = []
        self._since_write: list[Node] = []

    def argument(self, dtype: DType, shape: Shape | None, contents: Any = None) -> Output:
        made = Output(self, dtype, None, 0, f"input_{len(self.arguments)}")
        made.shape, made.contents = shape, contents
        self.arguments.append(made)
        return made

    def constant(self, value: Any, dtype: DType | None = None) -> Output:
        array = np.asarray(value, object if isinstance(value, bytes | str) else None)
        if array.dtype.kind in "OSU" or dtype is dtypes.string:
            dtype, array = dtypes.string, np.asarray(value, object)
            texts = [x.encode() if isinstance(x, str) else x for x in array.flat]
            array = np.array(texts, object).reshape(array.shape)
        elif dtype is None:
            is_python = not isinstance(value, np.ndarray | np.generic)
            plain = {"i": dtypes.int32, "f": dtypes.float32 if array.size else dtypes.int32}
            dtype = (is_python and plain.get(array.dtype.kind)) or dtypes.as_dtype(array.dtype)
        array = array.astype(dtype.numpy, copy=False)
        made = self("Const", value=array, dtype=dtype)
        made.value, made.shape = array, array.shape
        return made

    def _converted(self, signature: OpSignature, inputs: Sequence[Any]) -> list[Any]:
        known = dict(GRAPH_DTYPES)
        for argument, given in zip(signature.inputs, inputs, strict=True):
            for x in given if argument.is_list else [given]:
                if isinstance(x, Output) and (argument.number or not argument.is_list):
                    known.setdefault(argument.type, x.dtype)

        def tensor(x: Any, kind: str) -> Output:
            return x if hasattr(x, "graph") else self.constant(x, known.get(kind))

        return [
            [tensor(x, arg.type) for x in given] if arg.is_list else tensor(given, arg.type)
            for arg, given in zip(signature.inputs, inputs, strict=True)
        ]

    def __call__(self, name: str, /, *inputs: Any, **attrs: Any) -> Any:
        signature = signature_of(name)
        given = self._converted(signature, inputs)
        attrs = signature.infer(given) | attrs
        if signature.lacks and attrs.get("T") is not None and attrs["T"].name in signature.lacks:
            return self._widened(signature, given, attrs)
        flat = _flat(given)
        key = name, tuple(map(id, flat)), _key(sorted(attrs.items()))
        if signature.is_stateful or name in _READ_FILES or key not in self._shared:
            self._shared[key] = self._add(signature, flat, attrs)
        return self._shared[key]

    def unshared(self, name: str, /, *inputs: Any, **attrs: Any) -> Any:
        """An op that is added even if there is an equal one, so that its node may be changed."""
        signature = signature_of(name)
        return self._add(signature, _flat(inputs), signature.infer(list(inputs)) | attrs)

    def _add(self, signature: OpSignature, inputs: list[Output], attrs: dict[str, Any]) -> Any:
        self._counts[signature.name] += 1
        node = Node(f"{signature.name}_{self._counts[signature.name]}", signature, inputs, attrs)
        self.nodes.append(node)
        results: list[Any] = []
        for argument in signature.outputs:
            first = len(node.outputs)
            for at, dtype in enumerate(argument.dtypes(signature.defaults | attrs)):
                node.outputs.append(Output(self, dtype, node, first + at, f"{argument.name}:{at}"))
            results.append(node.outputs[first:] if argument.is_list else node.outputs[first])
        return results[0] if len(results) == 1 else results

    def _widened(self, signature: OpSignature, given: list[Any], attrs: dict[str, Any]) -> Any:
        dtype = attrs.pop("T")
        wide = _WIDER.get(dtype.name)
        if wide is None or (dtype is dtypes.uint64 and signature.name in _NEED_ORDER):
            raise CannotExportError(f"TensorFlow's `{signature.name}` does not take {dtype.name}")

        def recast(arguments: Any, values: Any, to: DType) -> list[Any]:
            return [
                x if arg.type != "T" else [self.cast(y, to) for y in x] if arg.is_list
                else self.cast(x, to)
                for arg, x in zip(arguments, values, strict=True)
            ]  # fmt: skip

        found = self(signature.name, *recast(signature.inputs, given, wide), **attrs)
        if len(signature.outputs) == 1:
            return recast(signature.outputs, [found], dtype)[0]
        return recast(signature.outputs, found, dtype)

    def in_order(self, role: str) -> None:
        """Keeps the last node in its place: it is a "read", "check" or "write"."""
        node = self.nodes[-1]
        node.role = role
        node.after += self._last_write
        if role == "write":
            node.after += self._since_write
            self._last_write, self._since_write = [node], []
        else:
            self._since_write.append(node)
        if role != "read":
            self.effects.append(node)

    def order(self) -> tuple[Any, ...]:
        return len(self.effects), list(self._last_write), list(self._since_write)

    def forget_effects(self, order: tuple[Any, ...]) -> None:
        """Drops the effects that were added since `order()` gave this."""
        count, self._last_write, self._since_write = order
        del self.effects[count:]

    def cast(self, x: Dim, dtype: DType) -> Output:
        if not hasattr(x, "graph"):
            return self.constant(x, dtype)
        if x.dtype is dtype:
            return x
        if x.dtype.is_integer and dtype.is_integer:
            if x.value is not None:
                return self.constant(x.value, dtype)
            source = x.node.inputs[0] if x.node and x.node.signature.name == "Cast" else x
            if source.dtype is dtype and x.dtype.size >= dtype.size:
                return source
        made = self("Cast", x, DstT=dtype)
        made.shape = x.shape
        return made

    def dim(self, x: Output, axis: int) -> Dim:
        if x.shape is not None and x.shape[axis] is not None:
            return x.shape[axis]
        axis = axis if x.shape is None else axis % x.rank
        shape = self("Shape", x, out_type=size_dtype(x.shape))
        size = self("StridedSlice", shape, [axis], [axis + 1], [1], shrink_axis_mask=1)
        size.shape = ()
        return self.cast(size, dtypes.int64)

    def dims(self, x: Output) -> list[Dim]:
        return [self.dim(x, axis) for axis in range(x.rank)]

    def vector(self, dims: Iterable[Dim], dtype: DType = dtypes.int32) -> Output:
        parts = [self.cast(dim, dtype) for dim in dims]
        if all(part.value is not None for part in parts):
            return self.constant([part.known for part in parts], dtype)
        return self("Pack", parts)

    def reshape(self, x: Output, dims: Sequence[Dim]) -> Output:
        """One of `dims` may be -1."""
        shape = tuple(dim if isinstance(dim, int) and dim >= 0 else None for dim in dims)
        if x.shape == shape and None not in shape:
            return x
        made = self("Reshape", x, self.vector(dims))
        made.shape = made.shape or shape
        return made

    def transpose(self, x: Output, axes: Iterable[int]) -> Output:
        order = list(axes)
        if order == sorted(order):
            return x
        made = self("Transpose", x, order)
        made.shape = x.shape and tuple(x.shape[axis] for axis in order)
        return made

    def broadcast(self, *operands: Output) -> list[Output]:
        shape = self("Shape", operands[0])
        for x in operands[1:]:
            shape = self("BroadcastArgs", shape, self("Shape", x))
        return [self("BroadcastTo", x, shape) for x in operands]

    def iota(self, length: Dim) -> Output:
        return self("Range", 0, self.cast(length, dtypes.int64), 1)

    def choose(self, condition: Any, a: Dim, b: Dim) -> Dim:
        if isinstance(condition, bool):
            return a if condition else b
        return self("SelectV2", condition, self.cast(a, dtypes.int64), self.cast(b, dtypes.int64))

    def needed(self, results: Iterable[Output]) -> list[Node]:
        found: set[Node] = set()
        unvisited = [*self.effects, *(x.node for x in results)]
        while unvisited:
            node = unvisited.pop()
            if node is not None and node not in found:
                found.add(node)
                unvisited += [*node.after, *(x.node for x in node.inputs)]
        return [node for node in self.nodes if node in found]

    def function(self, name: str, results: Sequence[Output]) -> Any:
        """The graph as a `FunctionDef`. A resource that it was given is passed on as it is."""
        ends = [x if x.node is None and x.dtype is RESOURCE else self._end(x) for x in results]
        nodes, names = self.needed(ends), [f"output_{place}" for place in range(len(ends))]
        effects = sorted(node.name for node in self.effects)
        return protos.FunctionDef(
            signature={
                "name": name,
                "input_arg": [_argument(x.label, x) for x in self.arguments],
                "output_arg": list(map(_argument, names, ends)),
                "is_stateful": any(node.is_stateful for node in nodes),
                "control_output": effects,
            },
            node_def=[node.message(_in_function) for node in nodes],
            ret=dict(zip(names, map(_in_function, ends), strict=True)),
            control_ret={effect: effect for effect in effects},
            attr={"_input_shapes": _shapes(self.arguments)},
            arg_attr=[
                {"key": place, "value": {"attr": {"_output_shapes": _shapes([x])}}}
                for place, x in enumerate(self.arguments)
            ],
        )

    def _end(self, x: Output) -> Output:
        """A node of its own, which also waits for the effects, for those that inline the graph."""
        made = self.unshared("Identity", x)
        made.shape = x.shape
        self.nodes[-1].after += [*self._last_write, *set(self._since_write) & set(self.effects)]
        self.nodes[-1].after.sort(key=lambda node: node.name)
        return made


def _shapes(tensors: Sequence[Output]) -> dict[str, Any]:
    return attributes.attribute_message("list(shape)", [x.shape for x in tensors])


def _argument(name: str, x: Output) -> dict[str, Any]:
    message: dict[str, Any] = {"name": name, "type": x.dtype.as_datatype_enum}
    if x.contents is not None:
        dtype, shape = x.contents.dtype.as_datatype_enum, attributes.shape_message(x.contents.shape)
        message["handle_data"] = [{"dtype": dtype, "shape": shape}]
    return message


def _in_function(x: Output) -> str:
    return x.label if x.node is None else f"{x.node.name}:{x.label}"


def at_top(x: Output) -> str:
    """A tensor's name in the top graph, and in a function's once TensorFlow has loaded it."""
    return f"{x.label if x.node is None else x.node.name}:{x.place}"
