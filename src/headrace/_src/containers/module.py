"""`tf.Module`: an object that can list the Variables and Modules among its attributes."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from headrace._src.core import delayed_restores, names, nests
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

Path = tuple[Any, ...]
_OWN = {"_name", "_scope_name"}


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
        # TensorFlow raises AttributeError before `Module.__init__` has run. A plain subclass is
        # let off, but a metaclass that takes over construction may rely on that error.
        if "_scope_name" in vars(self) or type(type(self)).__call__ is not type.__call__:
            return names.name_scope(self._scope_name)
        return names.name_scope(f"{self.name}/")

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates a method so that it runs in its Module's `name_scope`."""

        @functools.wraps(method)
        def in_scope(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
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

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
    ) -> Iterator[Any]:
        """The atoms of the attributes that pass `predicate`, for a subclass's own listings.

        `with_path` gives pairs of a path and an atom, which then comes once for each path to it.
        """
        seen = {id(self)}

        def search(module: Module, start: Path, around: tuple[int, ...]) -> Iterator[Any]:
            submodules = []
            for name in sorted(vars(module).keys() - _OWN, key=attribute_traversal_key):
                for path, atom in _atoms(vars(module)[name], (*start, name), ()):
                    if id(atom) in (around if with_path else seen):
                        continue
                    seen.add(id(atom))
                    if predicate is None or predicate(atom):
                        yield (path, atom) if with_path else atom
                    if recursive and isinstance(atom, Module):
                        submodules.append((atom, path, (*around, id(atom))))
            for submodule in submodules:
                yield from search(*submodule)

        return search(self, (), (id(self),))


def _atoms(value: Any, path: Path, around: tuple[int, ...]) -> Iterator[tuple[Path, Any]]:
    """Like `nest.flatten`, but it bears with cycles, and with keys that cannot be sorted."""
    if id(value) in around or isinstance(value, range):
        return
    keys: Iterable[Any]
    try:
        level = nests.level_of(value)
        keys = getattr(value, "_fields", None) if level else None  # type: ignore[assignment]
        if isinstance(value, Mapping):
            keys = nests.sorted_keys(value)
    except TypeError:
        is_mapping = isinstance(value, Mapping)
        level, keys = (((), list(value.values())), list(value)) if is_mapping else (None, ())
    if level is None:
        yield path, value
    else:
        for key, child in zip(keys or itertools.count(), level[1], strict=False):
            yield from _atoms(child, (*path, key), (*around, id(value)))
