"""What a checkpoint sees of a program's objects: their named parts, and their own state."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.containers.module import Module
from headrace._src.core import shapes
from headrace._src.core.errors import DataLossError, DTypeError, ShapeError
from headrace._src.core.text import as_bytes
from headrace._src.ir.types import object_scalar
from headrace._src.ops.lookup import LookupInterface, MutableHashTable
from headrace._src.ops.lookup.lookup_table import DenseHashTable
from headrace._src.ops.randomness.generator import Generator
from headrace._src.tensor.conversion import from_array
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.wrappers import unwrapped
from headrace._src.train.checkpoints.python_state import PythonState
from headrace._src.train.trackable import AutoTrackable, Guest, Trackable

_VARIABLE, _TABLE, _PIPELINE = "VARIABLE_VALUE", "table", "HEADRACE_STATE"
_PYTHON = "py_state"
# For each kind of state, what follows its key in the key of each of its arrays.
SUFFIXES = {_VARIABLE: [""], _TABLE: ["-keys", "-values"], _PIPELINE: [""], _PYTHON: [""]}


class State(NamedTuple):
    """`prepare(*arrays)` checks what `save` once gave, and returns the step that restores it."""

    attribute: str
    save: Callable[[], Sequence[np.ndarray]]
    prepare: Callable[..., Callable[[], Any]]
    name: str = ""


def state_of(target: Any) -> State | None:
    """The state that an object holds itself, rather than in its parts."""
    target = unwrapped(target)
    if isinstance(target, Variable):
        return _variable_state(target)
    if isinstance(target, MutableHashTable) and target._is_saved:
        return _table_state(target)
    if isinstance(target, PythonState):
        return _python_state(target)
    return _pipeline_state(target) if hasattr(type(target), "_save_state") else None


def _require_dtype(array: np.ndarray, dtype: Any) -> None:
    if array.dtype != dtype.numpy:
        saved = "string" if array.dtype == object else array.dtype.name
        raise DTypeError(f"it has dtype {saved}, and the program expects {dtype.name}.")


def _variable_state(variable: Variable) -> State:
    def prepare(array: np.ndarray) -> Callable[[], Any]:
        _require_dtype(array, variable.dtype)
        if not shapes.are_compatible(array.shape, variable._type.shape):
            raise ShapeError(f"it has shape {array.shape}, and the Variable {variable.shape}.")
        return lambda: variable.assign(from_array(array, variable.dtype))

    name = variable.name.removesuffix(":0")
    return State(_VARIABLE, lambda: [variable._concrete("a checkpoint")], prepare, name)


def _table_state(table: MutableHashTable) -> State:
    def prepare(keys: np.ndarray, values: np.ndarray) -> Callable[[], None]:
        _require_dtype(keys, table.key_dtype)
        _require_dtype(values, table.value_dtype)
        if isinstance(table, DenseHashTable) and keys.ndim == values.ndim == 2:
            keys, values = _occupied_buckets(table, keys, values)
        expected = (keys.size, *table.export()[1].shape[1:])
        if keys.ndim != 1 or values.shape != expected:
            raise ShapeError(f"its values have shape {values.shape}, and the table's {expected}.")

        def restore() -> None:
            table.remove(table.export()[0])
            table.insert(from_array(keys, table.key_dtype), from_array(values, table.value_dtype))

        return restore

    return State(_TABLE, lambda: [part.numpy() for part in table.export()], prepare)


def _occupied_buckets(
    table: DenseHashTable, keys: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """TensorFlow saves every bucket of such a table, as a row of keys and a row of values."""
    shape = tuple(table.export()[1].shape[1:])
    if keys.shape != (len(values), 1) or values.shape[1] != np.prod(shape):
        raise ShapeError(f"its buckets have shapes {keys.shape} and {values.shape}.")
    is_used = ~np.isin(keys[:, 0], np.array([key.numpy() for key in table._reserved], keys.dtype))
    return keys[is_used, 0], values.reshape(len(values), *shape)[is_used]


def _python_state(target: PythonState) -> State:
    def prepare(array: np.ndarray) -> Callable[[], None]:
        if array.dtype != object or array.shape:
            raise DataLossError("the state of a Python object must be one string.")
        return lambda: target.deserialize(array.item().decode(errors="surrogateescape"))

    return State(_PYTHON, lambda: [object_scalar(as_bytes(target.serialize()))], prepare)


def _pipeline_state(pipeline: Any) -> State:
    """An iterator or a dataset gives its state as bytes, which have a version of their own.

    It has `_save_state() -> bytes`, and `_prepare_restore(state)`, which raises if the state does
    not fit, changes nothing, and returns the function that applies it. It allows weak references.
    """

    def prepare(array: np.ndarray) -> Callable[[], None]:
        if array.dtype != object or array.shape:
            raise DataLossError("the state of an iterator or dataset must be one string.")
        return pipeline._prepare_restore(array[()])

    return State(_PIPELINE, lambda: [object_scalar(pipeline._save_state())], prepare)


def must_be_restored(target: Any) -> bool:
    """Whether a restore is incomplete without this object. TensorFlow never saves a dataset."""
    state = state_of(target)
    return state is not None and (state.attribute != _PIPELINE or hasattr(target, "__next__"))


def has_attributes(target: Any) -> bool:
    """Whether a checkpoint follows the object's attributes."""
    return isinstance(target, Module | Trackable | Generator | Guest)


def _is_guest(part: Any) -> bool:
    """Whether it is one, or a list or dict of nothing else."""
    if isinstance(part, list | tuple | Mapping):
        items = part.values() if isinstance(part, Mapping) else part
        return bool(items) and all(isinstance(item, Guest) for item in items)
    return isinstance(part, Guest)


def _is_dataclass(target: Any) -> bool:
    return dataclasses.is_dataclass(target) and not isinstance(target, type)


def is_trackable(target: Any) -> bool:
    return (
        isinstance(target, list | tuple | Mapping | LookupInterface)
        or has_attributes(target)
        or state_of(target) is not None
        or _is_dataclass(target)
    )


def children_of(target: Any, but: Container[int] = ()) -> dict[Any, Any]:
    """The parts that may hold state, by name, `but` for those with these ids.

    Only a dict's key can be other than a str.
    """
    named: Iterable[tuple[Any, Any]] = ()
    if state_of(target) is not None:
        return {}
    if isinstance(target, AutoTrackable):
        named = ((name, part) for name, part in vars(target).items() if not _is_guest(part))
    elif has_attributes(target):
        named = vars(target).items()
    elif isinstance(target, Mapping):
        named = ((str(key) if isinstance(key, int) else key, part) for key, part in target.items())
    elif isinstance(target, list | tuple):
        by_field = zip(getattr(target, "_fields", ()), target, strict=False)
        by_place = [(str(place), part) for place, part in enumerate(target) if id(part) not in but]
        named = [*by_field, *by_place]
    elif _is_dataclass(target):
        named = ((f.name, getattr(target, f.name, None)) for f in dataclasses.fields(target))
    return {name: part for name, part in named if id(part) not in but and is_trackable(part)}


class ObjectNode(NamedTuple):
    """`path` is the shortest chain of names to `target`, and `children` are places in the walk."""

    target: Any
    path: str
    children: dict[Any, int]


def seed_states_of(target: Any) -> dict[str, Any]:
    """What decides the draws of a Keras layer, which TensorFlow's checkpoints leave out."""
    generators = vars(target).get("_seed_generators", ()) if isinstance(target, Trackable) else ()
    return {f"_seed_state_{place}": each.state for place, each in enumerate(generators)}


def walk_to_save(roots: list[Any]) -> list[ObjectNode]:
    """A checkpoint that holds a pipeline is that of a run, whose later draws it must decide."""
    nodes = walk(roots)
    is_run = any(hasattr(type(node.target), "_save_state") for node in nodes)
    return walk(roots, with_seeds=True) if is_run else nodes


def walk(roots: list[Any], with_seeds: bool = False) -> list[ObjectNode]:
    """The objects that hold state or lead to it, breadth first. All roots together come first."""
    nodes = [ObjectNode(roots[-1], "", {})]
    places = {id(root): 0 for root in roots}
    # What TensorFlow would miss is walked last, so that what it does save has the same path here.
    postponed: collections.deque[tuple[ObjectNode, Any, Any]] = collections.deque()

    def link(node: ObjectNode, name: Any, child: Any) -> None:
        if id(child) not in places:
            places[id(child)] = len(nodes)
            step = str(name).replace(".", "..").replace("/", ".S")
            path = step if node is nodes[0] else f"{node.path}/{step}"
            nodes.append(ObjectNode(child, path, {}))
        node.children[name] = places[id(child)]

    for node in nodes:  # The list grows as it is read.
        for parent in roots if node is nodes[0] else [node.target]:
            for name, child in children_of(parent).items():
                if isinstance(parent, AutoTrackable) and parent._is_unseen_by_tensorflow(name):
                    postponed.append((node, name, child))
                else:
                    link(node, name, child)
            if with_seeds:
                postponed.extend((node, *named) for named in seed_states_of(parent).items())
        while postponed and node is nodes[-1]:
            link(*postponed.popleft())
    return _pruned(nodes)


def _pruned(nodes: list[ObjectNode]) -> list[ObjectNode]:
    stateful = [place for place, node in enumerate(nodes) if state_of(node.target) is not None]
    kept = sorted({0} | ancestors(stateful, [node.children for node in nodes]))
    renumbered = {old: new for new, old in enumerate(kept)}
    pruned = []
    for node in (nodes[place] for place in kept):
        children = {name: renumbered[at] for name, at in node.children.items() if at in renumbered}
        for name in children:
            if not isinstance(name, str):
                raise ValueError(
                    f"The dict at `{node.path}` cannot be saved: it holds state under the key "
                    f"{name!r}. Use strings or integers as its keys."
                )
        pruned.append(node._replace(children=children))
    return pruned


def ancestors(nodes: Iterable[int], children: Sequence[Mapping[Any, int]]) -> set[int]:
    """`nodes`, and every node from which one of them can be reached."""
    parents: dict[int, list[int]] = {}
    for parent, named in enumerate(children):
        for child in named.values():
            parents.setdefault(child, []).append(parent)
    found = set(nodes)
    unvisited = list(found)
    while unvisited:
        new = set(parents.get(unvisited.pop(), ())) - found
        found |= new
        unvisited += new
    return found
