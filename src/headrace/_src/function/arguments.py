"""The arguments of a staged call: what a trace is keyed by, and what it sees in their place."""

from __future__ import annotations

import array
import collections
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, trees
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.core.specs import TypeSpec
from headrace._src.ir.nodes import Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable

_PLAIN = frozenset({int, bool, str, bytes, type(None)})
_NUMBERS_AND_TEXT = _PLAIN | {float}
_NOT_ARRAYS = (str, bytes, Operand, trees.Composite)
_NOWHERE = Region()


def abstract_tensor(dtype: DType, shape: Shape | None) -> Tensor:
    """A tensor that has a type and nothing else."""
    return Tensor(Value(TensorType(dtype, shape), _NOWHERE), dtype)


def is_array(value: Any) -> bool:
    """Whether a value is a NumPy array or scalar, or can become one, and is not ours."""
    return hasattr(type(value), "__array__") and not isinstance(value, _NOT_ARRAYS)


class Extended(NamedTuple):
    """The static part of a container with attributes, whose values are its last children."""

    static: Any
    names: tuple[str, ...]


def _own_attributes(value: Any) -> dict[str, Any]:
    fields = getattr(value, "__dict__", None)
    if not fields or fields is value or not is_users_class(type(value)):
        return {}
    is_wrapper = isinstance(value, collections.UserDict)
    return {name: x for name, x in fields.items() if not (is_wrapper and name == "data")}


def split(value: Any) -> tuple[Any, Any] | None:
    """Like `trees.split`, with any mapping. An object that is more than its fields is a leaf."""
    if isinstance(value, trees.Composite):
        return value._decompose()
    level = trees.split(value)
    if level is None:
        return (tuple(value), list(value.values())) if isinstance(value, Mapping) else None
    if isinstance(value, tuple | list | Mapping):
        own = _own_attributes(value)
        return (Extended(level[0], tuple(own)), [*level[1], *own.values()]) if own else level
    if hasattr(value, "__tf_flatten__"):
        return level
    return level if set(level[0]).issuperset(getattr(value, "__dict__", ())) else None


def join(kind: type, static: Any, children: list[Any]) -> Any:
    """The inverse of `split`."""
    if type(static) is Extended:
        count = len(children) - len(static.names)
        made = trees.join(kind, static.static, children[:count])
        vars(made).update(zip(static.names, children[count:], strict=True))
        return made
    if issubclass(kind, Mapping) and not issubclass(kind, (trees.Composite, *trees.MAPPINGS)):
        return kind(dict(zip(static, children, strict=True)))  # type: ignore[call-arg]
    return trees.join(kind, static, children)


class Arguments:
    """The values of one call, taken apart in a single pass.

    `structure` is hashable, and says all about them but the types of their `tensors`. `nodes` are
    the containers and composites among them, and `objects` those that are known by identity.
    If it `sees_aliases`, a container that is given twice is one node.
    """

    __slots__ = (
        "arrays", "containers", "nodes", "objects", "structure", "tensors", "values", "variables",
    )  # fmt: skip

    def __init__(self, values: Sequence[Any], sees_aliases: bool = False) -> None:
        self.values = values
        self.containers: dict[int, int] | None = {} if sees_aliases else None  # As `variables`.
        self.tensors: list[Tensor] = []
        self.nodes: list[Any] = []
        self.objects: list[Any] = []
        self.variables: dict[int, int] = {}  # The place among the nodes of each, by id.
        self.arrays: dict[int, np.ndarray] = {}  # Those behind tensors, by the tensor's place.
        self.structure = self._describe_all(values)

    def _describe_all(self, values: Any) -> tuple[Hashable, ...]:
        described: list[Any] = []
        for value in values:
            kind = type(value)
            if kind is Tensor:
                self.tensors.append(value)
                described.append(Tensor)
            elif kind in _PLAIN:
                described.append((kind, value))
            else:
                described.append(self._describe(value, kind))
        return tuple(described)

    def _describe(self, value: Any, kind: type) -> Hashable:
        if kind is np.ndarray and value.dtype in dtypes.BY_NUMPY and not value.dtype.hasobject:
            self.arrays[len(self.tensors)] = value
            self.tensors.append(Tensor(value.copy(), dtypes.BY_NUMPY[value.dtype]))
            return Tensor
        if kind is float:
            return float, value.hex()  # NaN must find its trace, and -0.0 must not find 0.0's.
        if kind is Variable:
            place = self.variables.setdefault(id(value), len(self.nodes))
            if place < len(self.nodes):
                return kind, "again", place
            self.nodes.append(value)
            self.tensors.append(value._handle)
            return kind, value.trainable
        if kind is dict:
            level: Any = tuple(value), value.values()
        else:
            level = (None, value) if kind is tuple or kind is list else split(value)
        if level is not None and not isinstance(value, Variable):
            if self.containers is not None and not isinstance(value, tuple | trees.Composite):
                place = self.containers.setdefault(id(value), len(self.nodes))
                if place < len(self.nodes):
                    return kind, "again", place
            self.nodes.append(value)
            return kind, level[0], self._describe_all(level[1])
        if isinstance(value, Tensor):
            self.tensors.append(value if value._is_weak else value._as_tensor())
            return kind if value._is_weak else Tensor
        if is_array(value):
            self.tensors.append(convert(value))
            return Tensor
        if isinstance(value, TypeSpec):
            return self._describe_all([value._to_value(abstract_tensor)])[0]
        return self._describe_object(value, kind)

    def _describe_object(self, value: Any, kind: type) -> Hashable:
        if isinstance(value, set | frozenset):
            return kind, frozenset((type(member), member) for member in value)
        if isinstance(value, bytearray | array.array):
            return kind, getattr(value, "typecode", ""), bytes(value)
        if isinstance(value, collections.deque | collections.UserList):
            self.objects += [value, *(x for x in value if type(x) not in _NUMBERS_AND_TEXT)]
            items = ((type(x), x if type(x) in _NUMBERS_AND_TEXT else id(x)) for x in value)
            return id, id(value), *items
        if kind.__eq__ is not object.__eq__ and kind.__hash__ is not None:
            try:
                hash(value)
                return kind, value
            except TypeError:
                pass
        self.objects.append(value)
        return id, id(value)

    @property
    def types(self) -> tuple[TensorType, ...]:
        composites = (node for node in self.nodes if isinstance(node, trees.Composite))
        opened = {id(part) for node in composites for part in node._open_parts()}
        return tuple(
            x._type.with_shape([None, *x._type.dims[1:]]) if id(x) in opened else x._type
            for x in self.tensors
        )

    @property
    def original_variables(self) -> list[Variable]:
        return [self.nodes[place]._original() for place in self.variables.values()]


def example_of(description: Any, types: Iterator[TensorType]) -> Any:
    """A value that `Arguments.structure` describes in this way, with tensors of the next `types`.

    It raises LookupError for a Variable, a staged number, and an object known by its identity.
    """
    if description is Tensor:
        return abstract_tensor(*next(types))
    kind = description[0] if isinstance(description, tuple) else description
    if not isinstance(kind, type) or issubclass(kind, Tensor | Variable):
        raise LookupError
    if len(description) == 2:
        return float.fromhex(description[1]) if kind is float else description[1]
    static, items = description[1], [example_of(child, types) for child in description[2]]
    return dict(zip(static, items, strict=True)) if kind is dict else join(kind, static, items)


def are_all_tensors(args: Sequence[Any], arguments: Arguments) -> bool:
    """Whether a call's positional `args` are just the tensors of `arguments`, or their arrays."""
    given = (arguments.arrays.get(place, x) for place, x in enumerate(arguments.tensors))
    return len(args) == len(arguments.tensors) and all(map(operator.is_, args, given))


class StandIns:
    """What traced Python gets in the place of `arguments`: the same structures around parameters.

    `tensors` and `nodes` correspond to those of the arguments, one by one.
    """

    def __init__(self, arguments: Arguments, parameters: Sequence[Value]) -> None:
        self.tensors: list[Tensor] = []
        self.nodes: list[Any] = []
        self._variables: dict[int, Variable] = {}
        self._containers = arguments.containers or {}
        self._parameters: Iterator[Value] = iter(parameters)
        self.values = [self._stand_in(value) for value in arguments.values]

    def _tensor(self, kind: type[Tensor]) -> Tensor:
        parameter = next(self._parameters)
        self.tensors.append(kind(parameter, parameter.type.dtype))
        return self.tensors[-1]

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._tensor(type(value) if value._is_weak else Tensor)
        if is_array(value):
            return self._tensor(Tensor)
        if isinstance(value, TypeSpec):
            return self._stand_in(value._to_value(abstract_tensor))
        if type(value) is Variable:
            if id(value) not in self._variables:
                self._variables[id(value)] = value._stand_in(self._tensor(Tensor))
                self.nodes.append(self._variables[id(value)])
            return self._variables[id(value)]
        level = None if isinstance(value, Variable) else split(value)
        if level is None:
            return value
        place = self._containers.get(id(value), len(self.nodes))
        if place < len(self.nodes):
            return self.nodes[place]
        self.nodes.append(None)
        self.nodes[place] = join(type(value), level[0], list(map(self._stand_in, level[1])))
        return self.nodes[place]
