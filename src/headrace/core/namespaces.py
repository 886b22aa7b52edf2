"""The public namespaces load their heavy parts on first use, and explain a missing name."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_ROOT = "headrace"
_INTERNAL = {
    *("core", "ir", "convert", "kernel", "runtime", "prims", "passes", "native"),
    *("tensor", "staging", "autodiff", "ops", "formats", "cli"),
}
# Namespaces that TensorFlow also offers at its top level.
_ALIASES = {name: f"keras.{name}" for name in ("initializers", "losses", "metrics", "optimizers")}

_NO_LAYERS = "Write a `tf.Module` that holds `tf.Variable`s, and train it with `tf.GradientTape`."
_NO_GRAPHS = "Use TensorFlow 2's API: call a `tf.function` where a session would run a graph."
_NO_EXPORT = "Save the Variables with `tf.train.Checkpoint`, and import the model's code."
OUT_OF_SCOPE = {
    **{
        f"keras.{name}": _NO_LAYERS for name in "layers models Model Sequential Input Layer".split()
    },
    **dict.fromkeys(("keras.applications", "keras.callbacks", "estimator"), _NO_LAYERS),
    **dict.fromkeys("compat.v1 Session placeholder Graph get_variable".split(), _NO_GRAPHS),
    **dict.fromkeys(("saved_model", "lite", "keras.saving"), _NO_EXPORT),
    "distribute": "One `tf.function` uses the cores of a machine. Split data with `Dataset.shard`.",
    "summary": "Log with `tf.print`, or call a logging library through `tf.py_function`.",
    "gradients": "Use `tf.GradientTape`.",
    "python": "That is TensorFlow's private code. Use the public name from `tf` itself.",
}


class Namespace(ModuleType):
    """The class of `headrace` and of the public modules under it.

    A module's `_lazy_names` lists names to import on first use, by the module that has them.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        for home, names in vars(self).get("_lazy_names", {}).items():
            if name in names:
                return vars(self).setdefault(name, getattr(importlib.import_module(home), name))
        path = _ALIASES.get(name, name) if self.__name__ == _ROOT else name
        full = f"{self.__name__}.{path}"
        if "__path__" in vars(self) and _exists(full):
            module = importlib.import_module(full)
            if path != name:
                setattr(self, name, module)
            return module
        raise _Missing(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # The import system comes here with each submodule that it has loaded.
        super().__setattr__(name, value)
        if _is_public_child(self, value):
            equip(value)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *_submodules(self)}
        names.update(*vars(self).get("_lazy_names", {}).values())
        return sorted(names | _ALIASES.keys() if self.__name__ == _ROOT else names)


def equip(module: ModuleType) -> None:
    """Makes a module, and the public modules under it, Namespaces."""
    if type(module) is ModuleType:
        module.__class__ = Namespace
        for child in list(vars(module).values()):
            if _is_public_child(module, child):
                equip(child)


def _is_public_child(parent: ModuleType, value: Any) -> bool:
    if not isinstance(value, ModuleType) or not value.__name__.startswith(f"{parent.__name__}."):
        return False
    return value.__name__.split(".")[1] not in _INTERNAL


def _exists(module_name: str) -> bool:
    if module_name in sys.modules:
        return True
    if module_name.removeprefix(f"{_ROOT}.") in OUT_OF_SCOPE:
        return False
    return importlib.util.find_spec(module_name) is not None


def _submodules(module: ModuleType) -> Iterator[str]:
    import pkgutil

    for found in pkgutil.iter_modules(vars(module).get("__path__", ())):
        if not found.name.startswith("_") and found.name not in _INTERNAL:
            yield found.name


class _Missing(AttributeError):
    """Its text is worked out only if it is shown, as `hasattr` has no use for it."""

    def __init__(self, module: ModuleType, name: str) -> None:
        super().__init__()
        self._asked = module, name

    def __str__(self) -> str:
        return explain_missing(*self._asked)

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
    nearest = " or ".join(f"`tf.{found}`" for found in _nearest(module, name))
    return f"Headrace does not have `tf.{path}`." + (f" Did you mean {nearest}?" if nearest else "")


def _nearest(module: ModuleType, name: str) -> list[str]:
    import difflib

    def path_of(owner: ModuleType, attribute: str) -> str:
        return f"{owner.__name__}.{attribute}".removeprefix(f"{_ROOT}.")

    root = sys.modules[_ROOT]
    owners = [root, *(getattr(root, child) for child in _submodules(root))]
    moved = [path_of(owner, name) for owner in owners if name in vars(owner)]
    known = [x for x in dir(module) if not x.startswith("_") and x not in _INTERNAL]
    similar = difflib.get_close_matches(name, known, n=2)
    return (moved or [path_of(module, found) for found in similar])[:2]
