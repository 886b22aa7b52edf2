"""`install()`, after which `import tensorflow` gives Headrace."""

from __future__ import annotations

import importlib.machinery
import sys
from types import ModuleType
from typing import Any

import headrace
from headrace._src.namespaces import OUT_OF_SCOPE, explain_missing

_EVERYDAY_NAMES = ("function", "data", "GradientTape", "constant", "reduce_sum", "gather", "matmul")


class _Alias:
    """Finds and loads `tensorflow.x.y`, as the very module that `headrace.x.y` is."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        top, _, rest = name.partition(".")
        if top == "headrace" and rest in OUT_OF_SCOPE:
            # `from tensorflow.keras import layers` ends up here, and would hide a milder error.
            parent, _, last = name.rpartition(".")
            raise ImportError(explain_missing(sys.modules[parent], last), name=name)
        if top != "tensorflow":
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=_counterpart(name))  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = module.__spec__.loader_state


def _counterpart(name: str) -> ModuleType:
    found: Any = headrace
    try:
        for part in name.split(".")[1:]:
            found = getattr(found, part)
    except AttributeError as missing:
        raise ModuleNotFoundError(str(missing), name=name) from None
    if not isinstance(found, ModuleType):
        raise ModuleNotFoundError(f"`{name}` is not a module.", name=name)
    return found


def install() -> None:
    """Makes `import tensorflow`, and imports from under it, give Headrace in this process."""
    if sys.modules.setdefault("tensorflow", headrace) is not headrace:
        raise RuntimeError("TensorFlow is already imported. Call `install()` before that.")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    # The script is about to use these, so they load where TensorFlow's import would have been.
    for name in _EVERYDAY_NAMES:
        getattr(headrace, name)
