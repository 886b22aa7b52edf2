"""The places where Python keeps values, which a staged block may change."""

from __future__ import annotations

import collections
import copy
import inspect
from collections.abc import Hashable
from types import CellType, FunctionType
from typing import Any

from headrace._src.control.unset_values import UNBOUND

RESULT_NAME = "The result"


class Place:
    """A part of `owner`. `name` is what messages call it."""

    is_shared = True
    is_borrowed = False

    def __init__(self, owner: Any, part: Hashable = None, name: str = "A value") -> None:
        self.owner, self.part, self.name = owner, part, name
        self.key: Hashable = (id(owner), type(self).__name__, part)

    @property
    def is_result(self) -> bool:
        return self.name == RESULT_NAME

    def borrowed(self) -> Place:
        """The place as another function's blocks see it. They must carry whatever it gets."""
        twin = copy.copy(self)
        twin.is_shared = twin.is_borrowed = True
        return twin

    def get(self) -> Any:
        """The value, or UNBOUND."""
        raise NotImplementedError

    def peek(self) -> Any:
        """Like `get`, but it neither copies nor changes anything."""
        return self.get()

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Cell(Place):
    """A variable. One that `is_shared` is assigned by a function other than its own."""

    def __init__(self, cell: CellType, name: str, is_shared: bool = False) -> None:
        super().__init__(cell, name=f"`{name}`" if name.isidentifier() else name)
        self.is_shared = is_shared

    @classmethod
    def holding(cls, value: Any, name: str = RESULT_NAME) -> Cell:
        return cls(CellType(value), name)

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNBOUND:
            del self.owner.cell_contents


class Attribute(Place):
    """An attribute as it is stored, past any `__setattr__`."""

    part: str

    def __init__(self, owner: Any, attribute: str) -> None:
        super().__init__(owner, attribute, f"The attribute `{attribute}`")
        fields = getattr(owner, "__dict__", None) if type(owner).__dictoffset__ else None
        if isinstance(fields, dict):  # It is the same place as that entry of `vars(owner)`.
            self.key = id(fields), "Item", attribute

    def get(self) -> Any:
        stored = inspect.getattr_static(self.owner, self.part, UNBOUND)
        is_slot = inspect.ismemberdescriptor(stored)
        is_method = type(stored) is FunctionType and not isinstance(self.owner, type)
        return getattr(self.owner, self.part, UNBOUND) if is_slot or is_method else stored

    def set(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        base.__setattr__(self.owner, self.part, value)
        if value is UNBOUND:
            base.__delattr__(self.owner, self.part)


class Item(Place):
    """An entry of a dict, or a global variable."""

    def __init__(self, owner: dict[Any, Any], key: Hashable) -> None:
        super().__init__(owner, key, f"The entry {key!r}")

    def get(self) -> Any:
        # A defaultdict or a Counter has a value for a missing key, and each path must see it.
        return dict.__getitem__(self.owner, self.part) if self.has_default else self.peek()

    def peek(self) -> Any:
        return dict.get(self.owner, self.part, UNBOUND)

    @property
    def has_default(self) -> bool:
        kind = type(self.owner)
        if issubclass(kind, collections.defaultdict):
            return self.owner.default_factory is not None
        return hasattr(kind, "__missing__")

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            _base_of(self.owner).__setitem__(self.owner, self.part, value)
        elif dict.__contains__(self.owner, self.part):
            _base_of(self.owner).__delitem__(self.owner, self.part)


def _base_of(mapping: dict[Any, Any]) -> Any:
    """The class whose methods store an entry, past any of the user's."""
    return collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict


class Order(Place):
    """The order of a dict's keys, which deleting one and putting it back would change."""

    def get(self) -> Any:
        return list(_base_of(self.owner).keys(self.owner))

    def set(self, value: Any) -> None:
        entries = [Item(self.owner, key) for key in dict.fromkeys([*value, *self.get()])]
        for entry in entries:
            held = entry.peek()
            entry.set(UNBOUND)
            entry.set(held)


class Box(Place):
    """The value in a Tensor, which item assignment replaces."""

    def get(self) -> Any:
        return self.owner.__copy__()

    def set(self, value: Any) -> None:
        self.owner._value = value._value


class Untracked(Place):
    """State that can be neither staged nor put back, such as a Python iterator's."""

    def get(self) -> Any:
        return object()

    def set(self, value: Any) -> None:
        pass
