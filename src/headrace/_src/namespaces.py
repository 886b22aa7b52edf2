"""The public namespaces load their heavy parts on first use, and explain a missing name."""

from __future__ import annotations

import ast
import functools
import importlib
import os
import sys
import threading
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from headrace._src import released_modules
from headrace._src.core.sites import hide_internal_frames

_ROOT = "headrace"
_EXTRAS = {"ray"}  # They need libraries that may be absent.
_COSTLY = {"keras", *_EXTRAS}  # Not worth loading in order to word an error.
NEAR_SPELLING = 0.75  # How alike two names must be for one to pass as a typo of the other.
# Namespaces that TensorFlow also offers at its top level.
_ALIASES = {name: f"keras.{name}" for name in ("initializers", "losses", "metrics", "optimizers")}

_NO_GRAPHS = "Use TensorFlow 2's API: call a `tf.function` where a session would run a graph."
_GRAPH_NAMES = """
    Session InteractiveSession ConfigProto Graph GraphKeys get_default_graph placeholder
    placeholder_with_default get_variable variable_scope global_variables trainable_variables
    global_variables_initializer disable_eager_execution disable_v2_behavior
""".split()
OUT_OF_SCOPE = {
    "estimator": "Train a `tf.keras.Model` with `fit`.",
    **dict.fromkeys(_GRAPH_NAMES, _NO_GRAPHS),
    **{f"compat.v1.{name}": _NO_GRAPHS for name in _GRAPH_NAMES},
    "lite": "Write a SavedModel with `tf.saved_model.save`, and convert that in TensorFlow.",
    "contrib": "It belonged to TensorFlow 1. Use the TensorFlow 2 name that took its place.",
    "feature_column": "Encode columns in `Dataset.map`, with `tf.lookup` and `tf.one_hot`.",
    "python": "That is TensorFlow's private code. Use the public name from `tf` itself.",
}


# One thread loads at a time. Otherwise another could be handed a module whose package is half
# made, such as a Tensor that has no operators yet.
_loading = threading.RLock()


def _unlock() -> None:
    global _loading
    _loading = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@functools.cache
def _deferred(module: ModuleType) -> dict[str, tuple[str, str]]:
    """For each name imported under `if TYPE_CHECKING:`, its module and its name there."""
    found: dict[str, tuple[str, str]] = {}
    source = vars(module)["__loader__"].get_source(module.__name__)
    for block in ast.parse(source or "").body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            for line in block.body:
                if isinstance(line, ast.ImportFrom) and line.module != module.__name__:
                    found |= {x.asname or x.name: (str(line.module), x.name) for x in line.names}
    return found


def _load(module_name: str) -> ModuleType:
    with _loading:
        import headrace._src.tensor  # noqa: F401  It completes Tensor, and the specs.

        return importlib.import_module(module_name)


class PrivateModule(ModuleType):
    """A private module of TensorFlow's that Keras imports. No namespace lists it."""


class Namespace(ModuleType):
    """The class of `headrace` and of the public modules under it.

    What such a module imports under `if TYPE_CHECKING:` is imported on first use, so type checkers
    and the running program read one list.
    """

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [x for x in dir(self) if is_offered(self, x) and x not in _EXTRAS]
        if name == "__internal__" and self.__name__ == _ROOT:
            return importlib.import_module("headrace.__internal__")
        if name.startswith("_"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name in _deferred(self):
            home, original = _deferred(self)[name]
            return vars(self).setdefault(name, getattr(_load(home), original))
        path = _ALIASES.get(name, name) if self.__name__ == _ROOT else name
        full = f"{self.__name__}.{path}"
        if _exists(self, path):
            # A namespace's import of its own submodule comes here, and must not wait for the lock.
            module = _load(full) if self.__name__ == _ROOT else importlib.import_module(full)
            if path != name:
                setattr(self, name, module)
            return module
        try:
            raise _Missing(self, name)
        except AttributeError as error:
            hide_internal_frames(error)
            raise  # Unlike the first, a bare `raise` does not add this frame.

    def __setattr__(self, name: str, value: Any) -> None:
        # The import system comes here with each submodule that it has loaded.
        if isinstance(value, released_modules.ReleasedModule | PrivateModule):
            if name != "__internal__":
                return
        super().__setattr__(name, value)
        if _is_public_child(self, value):
            equip(value)

    def __reduce__(self) -> Any:
        """cloudpickle meets it among the globals of any function that uses `tf`."""
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *_submodules(self), *_deferred(self)}
        if self.__name__ == _ROOT:
            names.update(_ALIASES)
        return sorted(x for x in names if x.startswith("__") or is_offered(self, x))


def equip(module: ModuleType) -> None:
    """Makes a module, and the public modules under it, Namespaces."""
    if type(module) is ModuleType:
        module.__class__ = Namespace
        for child in list(vars(module).values()):
            if _is_public_child(module, child):
                equip(child)


def equip_module(name: str) -> None:
    """For the last line of a module that defers imports, so that no thread sees it without them."""
    equip(sys.modules[name])


def is_offered(module: ModuleType, name: str) -> bool:
    """Whether a name that a namespace has is public, and not part of how it is built."""
    return not name.startswith("_") and name in vars(module).get("__all__", [name])


def _is_public_child(parent: ModuleType, value: Any) -> bool:
    if not isinstance(value, ModuleType) or not value.__name__.startswith(f"{parent.__name__}."):
        return False
    return value.__name__.split(".")[1] != "_src"


def _exists(parent: ModuleType, path: str) -> bool:
    """Whether a namespace has a file for the first part of a dotted path."""
    name = f"{parent.__name__}.{path.partition('.')[0]}"
    return PathFinder.find_spec(name, vars(parent).get("__path__", ())) is not None


@functools.cache
def _submodules(module: ModuleType) -> list[str]:
    import pkgutil

    return [found.name for found in pkgutil.iter_modules(vars(module).get("__path__", ()))]


class _Missing(AttributeError):
    """Its text is worked out only if it is shown, as `hasattr` has no use for it."""

    def __init__(self, *asked: Any) -> None:
        """Takes a module and the name that it lacks. Keras makes a copy, from the text alone."""
        super().__init__()
        self._asked = asked

    def __str__(self) -> str:
        return explain_missing(*self._asked) if len(self._asked) == 2 else self._asked[0]

    @property
    def args(self) -> tuple[Any, ...]:
        return (str(self),)

    @args.setter
    def args(self, args: tuple[Any, ...]) -> None:
        self._asked = args[:1]

    def __reduce__(self) -> Any:
        return AttributeError, (str(self),)


_Missing.__name__ = _Missing.__qualname__ = "AttributeError"
_Missing.__module__ = "builtins"


def explain_missing(module: ModuleType, name: str) -> str:
    """Says that Headrace lacks a name, and what to use instead."""
    path = f"{module.__name__}.{name}".removeprefix(f"{_ROOT}.")
    if path in OUT_OF_SCOPE:
        return (
            f"Headrace does not have `tf.{path}`, which is out of its scope. {OUT_OF_SCOPE[path]}"
        )
    if name in _tensorflows_names(module):  # It is no typo, so a name like it would mislead.
        return f"Headrace does not have `tf.{path}`."
    nearest = " or ".join(f"`tf.{found}`" for found in _nearest(module, name))
    return f"Headrace does not have `tf.{path}`." + (f" Did you mean {nearest}?" if nearest else "")


def _tensorflows_names(module: ModuleType) -> list[str]:
    """What TensorFlow has in this namespace, as `scripts/tensorflow_names.py` found."""
    start = f"tf{module.__name__.removeprefix(_ROOT)}:"
    with open(os.path.join(os.path.dirname(__file__), "tensorflow_names.txt")) as lines:
        return next((line.split()[1:] for line in lines if line.startswith(start)), [])


def _nearest(module: ModuleType, name: str) -> list[str]:
    import difflib

    def path_of(owner: ModuleType, attribute: str) -> str:
        return f"{owner.__name__}.{attribute}".removeprefix(f"{_ROOT}.")

    root = sys.modules[_ROOT]
    children = [x for x in _submodules(root) if is_offered(root, x) and x not in _COSTLY]
    owners = [root, *(getattr(root, child) for child in children)]
    moved = [path_of(owner, name) for owner in owners if name in dir(owner)]
    known = [x for x in dir(module) if is_offered(module, x) and _tensorflows_names(module)]
    similar = difflib.get_close_matches(name, known, n=2, cutoff=NEAR_SPELLING)
    return (moved or [path_of(module, found) for found in similar])[:2]
