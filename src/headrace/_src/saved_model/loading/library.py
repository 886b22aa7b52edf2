"""The functions of a saved graph. Calling one applies its nodes, so that a trace records them."""

from __future__ import annotations

import functools
import graphlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.core import shapes
from headrace._src.core.errors import (
    DataLossError,
    OpError,
    PermissionDeniedError,
    StagingError,
    UnimplementedError,
)
from headrace._src.core.shapes import Shape
from headrace._src.formats import tensor_protos
from headrace._src.ir.nodes import Value
from headrace._src.raw_ops.table import Entry, entries
from headrace._src.saved_model import attributes, structures
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import static_value

# A few functions that each call the next twice would otherwise take forever to inline.
_MOST_NODES = 2_000_000
_DEEPEST_CALLS = 64
_LONGEST_LIST = 100_000
_MOST_CONSTANT_BYTES = 2**32  # A few bytes of a file can stand for a constant of any size.

Slot = tuple[str, int]  # The name of a node or of an argument, and a place among its tensors.


class Node(NamedTuple):
    name: str
    entry: Entry
    inputs: list[Slot]
    attrs: dict[str, Any]
    shapes: list[Shape | None]  # What TensorFlow knew of its outputs.
    gradient: str  # The name of its custom gradient, if it has one.


class GraphFunction:
    """Reading it checks its structure, and notes in `lacks` the ops that have no entry."""

    def __init__(self, library: Library, message: Any) -> None:
        self.library = library
        self.name: str = message.signature.name
        self.arguments: list[str] = [arg.name for arg in message.signature.input_arg]
        self.lacks: set[str] = set()
        self.callees: list[str] = []
        self.nodes: dict[str, Node] = {}
        self._slots = {name: (name, 0) for name in self.arguments}
        returned = [message.ret[arg.name] for arg in message.signature.output_arg]
        for node in _in_order(message, [*returned, *message.control_ret.values()]):
            self._read(node)
        self.results = [] if self.lacks else list(map(self._slot, returned))

    def _slot(self, reference: str) -> Slot:
        if reference not in self._slots:
            raise DataLossError(f"`{self.name}` uses `{reference}`, which it does not compute")
        return self._slots[reference]

    def _read(self, node: Any) -> None:
        self.callees += [
            function.name
            for name, value in node.attr.items()
            for function in (value.func, *value.list.func)
            if function.name and not name.startswith("_")
        ]
        entry = entries().get(node.op)
        if entry is None and node.op in self.library.messages:
            return self._read_call(node)
        if entry is None:
            return self.lacks.add(node.op)
        signature = entry.signature
        try:
            attrs = signature.defaults | {
                name: attributes.read_attribute(kind, node.attr[name])
                for name, kind in signature.kinds.items()
                if name in node.attr or name not in signature.defaults
            }
        except UnimplementedError:
            self.lacks.add(f"{node.op} (for a dtype that Headrace lacks)")
            return
        self.lacks.update(f"{node.op} ({x}={attrs[x]!r})" for x in entry.unsupported(attrs))
        if self.lacks:
            return
        if node.op == "Const":
            self.library.count_constant(attrs["value"])
        inputs = [self._slot(name) for name in node.input if not name.startswith("^")]
        lengths = [argument.length(attrs) for argument in (*signature.inputs, *signature.outputs)]
        is_sane = all(0 <= length <= _LONGEST_LIST for length in lengths)
        if not is_sane or sum(lengths[: len(signature.inputs)]) != len(inputs):
            raise DataLossError(f"`{node.name}` has the wrong number of inputs or outputs")
        labels = [f"{x.name}:{at}" for x in signature.outputs for at in range(x.length(attrs))]
        self._slots |= {f"{node.name}:{x}": (node.name, at) for at, x in enumerate(labels)}
        known = list(map(attributes.read_shape, node.attr["_output_shapes"].list.shape))
        gradient = node.attr["_gradient_op_type"].s.decode(errors="replace")
        self.nodes[node.name] = Node(node.name, entry, inputs, attrs, known, gradient)

    def _read_call(self, node: Any) -> None:
        """Old parts of TensorFlow call a function as if it were an op."""
        self.callees.append(node.op)
        if not self.lacks:
            inputs = [self._slot(name) for name in node.input if not name.startswith("^")]
            outputs = self.library.messages[node.op].signature.output_arg
            self._slots |= {
                f"{node.name}:{x.name}:0": (node.name, at) for at, x in enumerate(outputs)
            }
            attrs = {"f": node.op, "Tin": inputs, "Tout": outputs}  # Only their numbers are used.
            call = entries()["PartitionedCall"]
            self.nodes[node.name] = Node(node.name, call, inputs, attrs, [], "")

    def passes_on(self, place: int) -> bool:
        name, _ = self.results[place]
        while name in self.nodes and self.nodes[name].entry.name == "Identity":
            name, _ = self.nodes[name].inputs[0]
        return name == self.arguments[place]

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.arguments):
            raise DataLossError(f"The saved function `{self.name}` gets too many or few inputs.")
        values = {name: [value] for name, value in zip(self.arguments, inputs, strict=True)}
        for node in self.nodes.values():
            try:
                values[node.name] = self._apply(node, values)
            except (OpError, StagingError):
                raise
            except (ArithmeticError, AssertionError, *_MISUSES) as error:
                raise DataLossError(
                    f"The op `{node.name}` ({node.entry.name}) of the saved function `{self.name}` "
                    f"is not valid: {error}"
                ) from error
        return [values[name][place] for name, place in self.results]

    def _apply(self, node: Node, values: dict[str, list[Any]]) -> list[Any]:
        signature, attrs = node.entry.signature, dict(node.attrs)
        flat = iter([values[name][place] for name, place in node.inputs])
        inputs: list[Any] = [
            [next(flat) for _ in range(x.length(attrs))] if x.is_list else next(flat)
            for x in signature.inputs
        ]
        for name, kind in signature.kinds.items():
            if kind == "tensor":
                attrs[name] = tensor_protos.make_ndarray(attrs[name])
            elif kind == "func":
                attrs[name] = self.library[attrs[name]]
            elif kind == "list(func)":
                attrs[name] = [self.library[callee] for callee in attrs[name]]
        self.library.require_allowed(node, inputs)
        results: list[Any] = []
        for output, found in zip(signature.outputs, node.entry.apply(inputs, attrs), strict=True):
            results += found if output.is_list else [found]
        if len(results) != sum(output.length(attrs) for output in signature.outputs):
            raise ValueError(f"it gives {len(results)} tensors")
        if len(node.shapes) == len(results):
            results = list(map(_with_shape, results, node.shapes))
        if node.gradient and node.entry.name == "IdentityN":
            return self.library.with_gradient(node.gradient, results, values)
        return results


_MISUSES = (AttributeError, LookupError, TypeError, ValueError)


def _with_shape(x: Any, shape: Shape | None) -> Any:
    """TensorFlow may have known more of a shape, from `set_shape` or by its own rules."""
    if not isinstance(x, Tensor) or not isinstance(x._value, Value):
        return x
    return structures.with_known_shape(x, shape)


def _node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def _in_order(function: Any, roots: Sequence[str]) -> Iterator[Any]:
    """The nodes that the roots need, each after its inputs, and otherwise as they were saved."""
    nodes = {node.name: node for node in function.node_def}
    if not nodes.keys().isdisjoint(arg.name for arg in function.signature.input_arg):
        raise DataLossError(f"`{function.signature.name}` has two tensors of one name")
    sources = {name: [*map(_node_name, node.input)] for name, node in nodes.items()}
    needed, unvisited = set(), list(map(_node_name, roots))
    while unvisited:
        name = unvisited.pop()
        if name in nodes and name not in needed:
            needed.add(name)
            unvisited += sources[name]
    is_done: dict[str, bool] = {}
    path = [(name, False) for name in reversed(nodes) if name in needed]
    while path:
        name, is_ready = path.pop()
        if is_ready:
            is_done[name] = True
            yield nodes[name]
        elif name not in is_done:
            is_done[name] = False
            path += [(name, True), *((x, False) for x in sources[name] if x in nodes)]
        elif not is_done[name]:
            raise DataLossError(f"`{name}` depends on itself")


class Library:
    """`readable` are the files that ops may read. With None, they may do anything to any file."""

    # Given the name of a custom gradient, the tensors that it is about, and all of their
    # function's tensors so far. It gives those tensors with that gradient.
    with_gradient: Callable[[str, list[Any], dict[str, list[Any]]], list[Any]]

    def __init__(self, message: Any, readable: Collection[bytes] | None) -> None:
        self.messages = {function.signature.name: function for function in message.function}
        self.gradients = {
            found.registered_op_type: found.gradient_func for found in message.registered_gradients
        }
        self._readable = readable
        self._constant_bytes = 0
        self._function = functools.cache(self._read)

    def _read(self, name: str) -> GraphFunction:
        if name not in self.messages:
            raise DataLossError(f"it lacks the function `{name}`")
        return GraphFunction(self, self.messages[name])

    def __getitem__(self, name: str) -> GraphFunction:
        return self._function(name)

    def count_constant(self, tensor: Any) -> None:
        count = math.prod(abs(dim.size) for dim in tensor.tensor_shape.dim[: shapes.MAX_RANK])
        self._constant_bytes += count * attributes.read_dtype(tensor.dtype).numpy.itemsize
        if self._constant_bytes > _MOST_CONSTANT_BYTES:
            raise DataLossError(f"its constants come to over {_MOST_CONSTANT_BYTES:,} bytes")

    def needed_by(self, names: Collection[str]) -> list[GraphFunction]:
        """These functions and all that they call, which must be possible to inline."""
        calls: dict[str, list[str]] = {}
        unvisited = list(names)
        while unvisited:
            name = unvisited.pop()
            if name not in calls:
                calls[name] = self[name].callees
                unvisited += calls[name]
        try:
            order = list(graphlib.TopologicalSorter(calls).static_order())
        except graphlib.CycleError:
            raise DataLossError("a function calls itself") from None
        sizes: dict[str, int] = {}
        depths: dict[str, int] = {}
        for name in order:
            sizes[name] = 1 + len(self[name].nodes) + sum(sizes[x] for x in calls[name])
            depths[name] = 1 + max((depths[x] for x in calls[name]), default=0)
            if sizes[name] > _MOST_NODES or depths[name] > _DEEPEST_CALLS:
                raise DataLossError(
                    f"`{name}` comes to over {_MOST_NODES:,} ops or {_DEEPEST_CALLS} nested calls"
                )
        return [self[name] for name in order]

    def restricts(self, node: Node) -> bool:
        is_about_files = node.entry.reads or node.entry.touches_files(node.attrs)
        return bool(is_about_files) and self._readable is not None

    def require_allowed(self, node: Node, inputs: Sequence[Any]) -> None:
        if not self.restricts(node):
            return
        if node.entry.reads:
            names = [argument.name for argument in node.entry.signature.inputs]
            path = static_value(inputs[names.index(node.entry.reads)])
            if path is not None and path.shape == () and path.item() in (self._readable or ()):
                return
        raise file_access_error([node.entry.name])


def file_access_error(ops: Collection[str]) -> PermissionDeniedError:
    return PermissionDeniedError(
        f"The model uses {', '.join(sorted(ops))} on files that are not its own assets. If you "
        "trust it, load it with `options=tf.saved_model.LoadOptions(allow_file_access=True)`."
    )
