"""`tf.Module`: an object that can list the Variables and Modules among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._src.core import delayed_restores, names, nests
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


class Module:
    """A base class for models and their parts."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a valid module name, as it is not an identifier.")
        self._name = name or names.snake_case(type(self).__name__)
        self._scope_name = names.scoped(self._name) + "/"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not isinstance(value, Tensor | int | float | str | None):
            delayed_restores.resume(self)

    @property
    def name(self) -> str:
        """As given, or the name of the class in snake case."""
        return getattr(self, "_name", None) or names.snake_case(type(self).__name__)

    @property
    def name_scope(self) -> names.name_scope:
        """A block in which new Variables are named after this Module."""
        return names.name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates a method so that it runs in its Module's `name_scope`."""

        @functools.wraps(method)
        def in_scope(self: Module, *args: Any, **kwargs: Any) -> Any:
            has_scope = hasattr(self, "_scope_name")  # Only if `Module.__init__` was called.
            with self.name_scope if has_scope else names.name_scope(f"{self.name}/"):
                body = method if current.trace is None else converted(method)
                return body(self, *args, **kwargs)

        return in_scope

    @property
    def variables(self) -> tuple[Variable, ...]:
        """This Module's Variables, by attribute name, and then those of each submodule."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Variable)))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Variable) and x.trainable))

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are not trainable."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Variable) and not x.trainable))

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The Modules among its attributes, and theirs."""
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Module)))

    def _flatten(self, *, predicate: Callable[[Any], bool]) -> Iterator[Any]:
        return _search(self, predicate, {id(self)})


def _search(module: Module, predicate: Callable[[Any], bool], seen: set[int]) -> Iterator[Any]:
    submodules = []
    for _, attribute in sorted(vars(module).items()):
        for atom in _atoms(attribute, ()):
            if isinstance(atom, Module | Variable) and id(atom) not in seen:
                seen.add(id(atom))
                if predicate(atom):
                    yield atom
                if isinstance(atom, Module):
                    submodules.append(atom)
    for submodule in submodules:
        yield from _search(submodule, predicate, seen)


def _atoms(value: Any, around: tuple[int, ...]) -> Iterator[Any]:
    """Like `nest.flatten`, but it bears with cycles, and with keys that cannot be sorted."""
    if id(value) in around or isinstance(value, range):
        return
    try:
        level = nests.level_of(value)
    except TypeError:
        level = ((), list(value.values())) if isinstance(value, Mapping) else None
    if level is None:
        yield value
    else:
        for child in level[1]:
            yield from _atoms(child, (*around, id(value)))
