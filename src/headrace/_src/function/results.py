"""What a traced function gives back: its result, and the changes that it made to its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from types import GeneratorType, SimpleNamespace
from typing import Any, NamedTuple

from headrace._src.control import weak_numbers
from headrace._src.control.unset_values import UNBOUND, Perhaps
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.function.arguments import Extended, StandIns, is_array, join, split
from headrace._src.ir.nodes import Value
from headrace._src.prims.layout import AsShape
from headrace._src.pylang import container_aliases, default_keys
from headrace._src.pylang.python_lists import forwarded
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable

# Makes one part of a call's result from the remaining outputs and the call's arguments.
Recipe = Callable[[Iterator[Tensor], Any], Any]


class Results(NamedTuple):
    """How to make a call's result from the outputs of its IR function."""

    recipe: Recipe
    # (place among the arguments' tensors or nodes, the recipe of what it has become)
    changed_tensors: tuple[tuple[int, Recipe], ...]
    changed_nodes: tuple[tuple[int, Recipe], ...]
    form: str  # "tensor", "tuple" (of tensors), "none", "closed" or "open" (needs the arguments).

    @property
    def changes_arguments(self) -> bool:
        return bool(self.changed_tensors or self.changed_nodes)

    def build(self, outputs: Sequence[Tensor], arguments: Any = None) -> Any:
        """The result. The caller's arguments get the changes that the function made to them."""
        remaining = iter(outputs)
        result = self.recipe(remaining, arguments)
        for place, recipe in self.changed_tensors:
            target = arguments.tensors[place]
            if sum(tensor is target for tensor in arguments.tensors) > 1:
                raise StagingError(
                    explained(
                        "A function assigns to items of a tensor that it was given twice.",
                        "Pass a copy, `tf.identity(x)`, or keep the tensor in a `tf.Variable`.",
                    )
                )
            target._value = recipe(remaining, arguments)._value
            if place in arguments.arrays:
                arguments.arrays[place][...] = target._value
        for place, recipe in self.changed_nodes:
            _overwrite(arguments.nodes[place], recipe(remaining, arguments))
        return result


def _overwrite(target: Any, source: Any) -> None:
    if isinstance(target, list | MutableMapping) and type(split(source)[0]) is Extended:  # type: ignore[index]
        vars(target).update(vars(source))
    if isinstance(target, list):
        target[:] = source
    elif isinstance(target, MutableMapping):
        target.clear()
        target.update(source)
    elif isinstance(target, trees.Composite):
        vars(target).update(vars(source))
    else:
        for name, value in zip(*trees.split(source), strict=True):  # type: ignore[misc]
            object.__setattr__(target, name, value)


def _contents(node: Any) -> tuple[Any, list[Any]]:
    """Enough of a node to tell later, by identity, whether it has been changed."""
    if isinstance(node, Variable | tuple):
        return None, []
    if isinstance(node, trees.Composite):
        leaves, tree = trees.flatten(node)
        return tree, [getattr(leaf, "_value", None) for leaf in leaves]
    level = split(node)
    if level is None:
        raise StagingError(
            explained(
                f"A function gives its {type(node).__name__} argument a new attribute.",
                "Declare the attribute as a field of the dataclass, or return the value.",
            )
        )
    return level[0], list(level[1])


class Collector:
    """Gathers the tensors that a trace must yield. Make it before the traced Python runs.

    Given no `stand_ins`, it ignores what happens to the arguments.
    """

    def __init__(self, stand_ins: StandIns | None) -> None:
        self.outputs: list[Tensor] = []
        self._tensors = stand_ins.tensors if stand_ins else []
        self._nodes = stand_ins.nodes if stand_ins else []
        self._values_before = [tensor._value for tensor in self._tensors]
        self._contents_before = list(map(_contents, self._nodes))
        self._places = {
            id(node): place for place, node in enumerate(self._nodes) if not isinstance(node, tuple)
        }
        self._needs_arguments = False
        self._open_objects: set[int] = set()

    def collect(self, result: Any) -> Results:
        recipe = self._recipe(result, is_result=True)
        tensors = tuple(
            (place, self._output(tensor))
            for place, tensor in enumerate(self._tensors)
            if _was_assigned(tensor, self._values_before[place])
        )
        nodes = tuple(
            (place, self._container(node, is_result=False))
            for place, node in enumerate(self._nodes)
            if not _same_contents(_contents(node), self._contents_before[place])
        )
        is_open = bool(tensors or nodes or self._needs_arguments)
        return Results(recipe, tensors, nodes, "open" if is_open else _form(result))

    def _output(self, value: Any) -> Recipe:
        weak_numbers.require_int32(value)
        self.outputs.append(convert(value).__copy__())
        return lambda outputs, arguments: next(outputs)

    def _recipe(self, value: Any, is_result: bool) -> Recipe:
        container_aliases.require_fresh(value)
        if isinstance(value, Tensor) or (is_result and _becomes_tensor(value)):
            return self._output(value)
        place = self._places.get(id(value))
        if place is not None:
            self._needs_arguments = True
            return lambda outputs, arguments: arguments.nodes[place]
        if isinstance(value, GeneratorType):
            raise StagingError(
                explained(
                    "A compiled function cannot return a generator, as it would run afterwards.",
                    "Return a list, or a `tf.data.Dataset`.",
                )
            )
        if not isinstance(value, Variable) and split(value) is not None:
            return self._container(value, is_result)
        if _is_object_with_staged_tensors(value, ()):
            return self._object(value)
        return lambda outputs, arguments: value

    def _object(self, value: Any) -> Recipe:
        """A user's own class of result: each call makes a new one, with that call's tensors."""
        if id(value) in self._open_objects:
            raise StagingError(explained("A compiled function's result cannot contain itself."))
        self._open_objects.add(id(value))
        kind: Any = type(value)
        attributes = self._container(dict(vars(value)), is_result=False)
        self._open_objects.remove(id(value))

        def recipe(outputs: Iterator[Tensor], arguments: Any) -> Any:
            made = kind.__new__(kind)
            vars(made).update(attributes(outputs, arguments))
            return made

        return recipe

    def _container(self, value: Any, is_result: bool) -> Recipe:
        value = forwarded(value)
        default_keys.require_made(value)
        kind = type(value)
        static, children = split(value)  # type: ignore[misc]
        if isinstance(value, trees.Composite):
            # Its parts are as it wants them: none is to be converted, or read.
            leaves, tree = trees.flatten(value)
            parts = [
                self._part(leaf) if isinstance(leaf, Tensor) else self._recipe(leaf, False)
                for leaf in leaves
            ]
            return lambda outputs, arguments: tree.build([p(outputs, arguments) for p in parts])
        if kind is dict and all(isinstance(child, Tensor) for child in value.values()):
            for child in children:
                self._output(child)
            return lambda outputs, arguments: dict(zip(static[0], outputs, strict=False))
        if kind is dict and any(type(x) is Perhaps and x.absent is UNBOUND for x in children):
            return self._partial_dict(value, is_result)
        recipes = [self._recipe(child, is_result) for child in children]
        return lambda outputs, arguments: join(
            kind, static, [recipe(outputs, arguments) for recipe in recipes]
        )

    def _partial_dict(self, mapping: dict[Any, Any], is_result: bool) -> Recipe:
        """A dict that has some of its entries only on some paths."""
        entries = []
        for key, value in mapping.items():
            is_partial = type(value) is Perhaps and value.absent is UNBOUND
            flag = self._output(value.present) if is_partial else None
            entries.append(
                (key, flag, self._recipe(value.value if is_partial else value, is_result))
            )

        def recipe(outputs: Iterator[Tensor], arguments: Any) -> Any:
            made = {}
            for key, flag, part in entries:
                present: Any = flag and flag(outputs, arguments)
                value = part(outputs, arguments)
                if flag and isinstance(present._value, Value):
                    made[key] = Perhaps(value, present, UNBOUND, f"The entry {key!r}")
                elif not flag or present:
                    made[key] = value
            return made

        return recipe

    def _part(self, tensor: Tensor) -> Recipe:
        kind = type(tensor)
        self.outputs.append(Tensor(tensor._value, tensor._dtype))

        def recipe(outputs: Iterator[Tensor], arguments: Any) -> Tensor:
            output = next(outputs)
            return kind(output._value, output._dtype)

        return recipe


def _is_object_with_staged_tensors(value: Any, around: tuple[int, ...]) -> bool:
    is_plain = type(value) is SimpleNamespace or is_users_class(type(value))
    if not is_plain or id(value) in around or not hasattr(value, "__dict__"):
        return False
    return any(
        isinstance(leaf._value, Value)
        if isinstance(leaf, Tensor)
        else _is_object_with_staged_tensors(leaf, (*around, id(value)))
        for leaf in trees.flatten(dict(vars(value)))[0]
    )


def _was_assigned(tensor: Tensor, before: Any) -> bool:
    value = tensor._value
    # `set_shape` also puts a new value in the box, but changes no element.
    while value is not before and getattr(value, "op", None) and value.op.primitive is AsShape:
        value = value.op.operands[0]
    return value is not before


def _same_contents(now: tuple[Any, list[Any]], before: tuple[Any, list[Any]]) -> bool:
    return now[0] == before[0] and list(map(id, now[1])) == list(map(id, before[1]))


def _becomes_tensor(value: Any) -> bool:
    return isinstance(value, Tensor | Variable | int | float | complex | str | bytes) or is_array(
        value
    )


def _form(result: Any) -> str:
    if result is None:
        return "none"
    if _becomes_tensor(result):
        return "tensor"
    return "tuple" if type(result) is tuple and all(map(_becomes_tensor, result)) else "closed"
