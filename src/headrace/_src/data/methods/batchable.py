"""Batches and slices a `BatchableExtensionType` by doing so to each of its tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from headrace._src.containers.extension_types import BatchableExtensionType
from headrace._src.core import trees
from headrace._src.core.specs import values_of
from headrace._src.function.arguments import abstract_tensor

_F = TypeVar("_F", bound=Callable[..., Any])


def is_batchable(element: Any) -> bool:
    """Whether an element holds such a value."""
    parts, _ = trees.flatten(element, composites=False)
    return any(isinstance(part, BatchableExtensionType) for part in parts)


def opened(element: Any) -> tuple[tuple[Any, ...], Callable[..., Any]]:
    """An element's parts, those inside such values included, and what puts them together."""

    def is_leaf(part: Any) -> bool:
        return isinstance(part, trees.Composite) and not isinstance(part, BatchableExtensionType)

    parts, tree = trees.flatten(element, is_leaf=is_leaf)
    return tuple(parts), lambda *others: tree.build(others)


def by_parts(method: _F) -> _F:
    """For a method of `Dataset` that adds or removes the first axis of every tensor."""

    @functools.wraps(method)
    def call(dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
        spec = dataset.element_spec
        kinds = (getattr(x, "_value_type", object) for x in trees.flatten(spec, False)[0])
        if not any(issubclass(kind, BatchableExtensionType) for kind in kinds):
            return method(dataset, *args, **kwargs)
        _, closed = opened(values_of(spec, abstract_tensor))
        return method(dataset.map(lambda *parts: opened(parts)[0]), *args, **kwargs).map(closed)

    return cast(_F, call)
