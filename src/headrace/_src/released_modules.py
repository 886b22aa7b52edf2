"""Lets pickles find classes under the names of the modules that a release kept them in."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SOURCE = os.path.dirname(__file__)
# Release 0.1.0 had no `_src`. Most of its modules only moved there, and these were also renamed.
_RENAMED = {
    "cli": "tools.cli",
    "data.transformations": "data.experimental",
    "ops.lookup.tables": "ops.lookup.lookup_table",
    "staging": "function",
    "staging.function": "function.decorator",
    "staging.module": "containers.module",
    "staging.optional": "containers.optional",
    "staging.owners": "function.weak_methods",
    "staging.tensor_array": "containers.tensor_array",
    "staging.weak": "control.weak_numbers",
    "tensor.labels": "tensor.variable_attributes",
    "train.optimizers.birthplace": "keras.birthplace",
}
_IN_FALLBACK = ("activations", "initializers", "losses", "metrics", "optimizers", "utils")


class ReleasedModule(ModuleType):
    """Stands under an old name, and hands out what the module holds in its new home."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        importlib.import_module("headrace._src.tensor")  # It completes Tensor, and the specs.
        return getattr(importlib.import_module(vars(self)["__spec__"].loader_state), name)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, old = name.partition(".")
        if top != "headrace":
            return None
        new = _RENAMED.get(old, old)
        if new == old and old.startswith(tuple(f"train.{part}" for part in _IN_FALLBACK)):
            new = old.replace("train", "keras.fallback", 1)
        file = os.path.join(_SOURCE, *new.split("."))
        if not os.path.isdir(file) and not os.path.isfile(f"{file}.py"):
            return None
        home = f"headrace._src.{new}"
        return ModuleSpec(name, self, loader_state=home, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ReleasedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run: the new home is imported when a name is asked for."""


def install() -> None:
    """The finder goes last, so it is asked only for modules that do not exist."""
    sys.meta_path.append(_Finder())
