"""The parts of an object that a SavedModel keeps, and `tf.train.TrackableView` of them."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Mapping
from typing import Any

from headrace._src.function import concrete
from headrace._src.function.decorator import BoundFunction, Function
from headrace._src.saved_model.layout import Asset
from headrace._src.saved_model.loading.functions import LoadedConcreteFunction, LoadedFunction
from headrace._src.tensor.wrappers import unwrapped
from headrace._src.train.checkpoints import objects
from headrace._src.train.trackable import Trackable

FUNCTIONS = (Function, BoundFunction, LoadedFunction)
CONCRETE_FUNCTIONS = (concrete.ConcreteFunction, LoadedConcreteFunction)


class PolymorphicFunction(abc.ABC):  # noqa: B024
    """What `tf.function` gives is an instance, and so are its methods and loaded functions."""


class ConcreteFunction(abc.ABC):  # noqa: B024
    """What `get_concrete_function` gives is an instance, and so are a model's signatures."""


for _kind in FUNCTIONS:
    PolymorphicFunction.register(_kind)
for _concrete_kind in CONCRETE_FUNCTIONS:
    ConcreteFunction.register(_concrete_kind)


def is_function(value: Any) -> bool:
    return isinstance(value, FUNCTIONS + CONCRETE_FUNCTIONS)


def _functions_of(target: Any) -> dict[Any, Any]:
    if isinstance(target, Mapping):
        named = dict(target)
    elif isinstance(target, list | tuple):
        named = {str(place): part for place, part in enumerate(target)}
    elif objects.has_attributes(target):
        # Keras leaves out the functions that train a model.
        is_choosy = isinstance(target, Trackable)
        named = target._trackable_children("savedmodel") if is_choosy else dict(vars(target))
        for name in dir(type(target)):
            if name not in named and is_function(inspect.getattr_static(type(target), name, None)):
                named[name] = getattr(target, name)
    else:
        named = {}
    return {name: part for name, part in named.items() if is_function(part)}


def children_of(target: Any, with_functions: bool = True) -> dict[str, Any]:
    """What a checkpoint follows, apart from datasets and iterators, and also functions."""
    if isinstance(target, Asset) or is_function(target):
        return {}
    named = objects.children_of(target) | (_functions_of(target) if with_functions else {})
    return {
        name: unwrapped(part)
        for name, part in named.items()
        if isinstance(name, str) and not hasattr(type(part), "_save_state")
    }


class TrackableView:
    """The objects that a checkpoint or a SavedModel of `root` would hold."""

    def __init__(self, root: Any) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Any, save_type: Any = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """An object's parts by name. Unless `save_type` is "checkpoint", functions are parts."""
        return children_of(obj, getattr(save_type, "value", save_type) != "checkpoint")

    def descendants(self) -> list[Any]:
        """The root and all that it leads to, breadth first."""
        found, seen = [self.root], {id(self.root)}
        for parent in found:
            for child in self.children(parent).values():
                if id(child) not in seen:
                    seen.add(id(child))
                    found.append(child)
        return found
