"""`install()`, after which `import tensorflow` gives Headrace."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import headrace
from headrace._src.core.version import TENSORFLOW_VERSION
from headrace._src.keras import private
from headrace._src.namespaces import OUT_OF_SCOPE, explain_missing

_EVERYDAY_NAMES = ("function", "data", "GradientTape", "constant", "reduce_sum", "gather", "matmul")


class _Loader:
    """Loads `tensorflow.x.y` as the very module that `headrace.x.y` is."""

    def __init__(self, module: ModuleType, installs: bool) -> None:
        self._module, self._installs = module, installs

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module
        if self._installs:
            install()


def spec_for(name: str, by_keras: bool) -> ModuleSpec:
    """How to import a name that begins with `tensorflow`, or one of Keras's under `headrace`."""
    parent, _, last = name.rpartition(".")
    if name.startswith("headrace.") and name.partition(".")[2] in OUT_OF_SCOPE:
        # `from tensorflow import estimator` ends up here, and would hide a milder error.
        raise ImportError(explain_missing(sys.modules[parent], last), name=name)
    loader: Any = _Loader(_counterpart(name), installs=name == "tensorflow" and not by_keras)
    return ModuleSpec(name, loader)


def _counterpart(name: str) -> ModuleType:
    path = name.partition(".")[2]
    found: Any = private.module_at(path)
    if found is not None:
        return found
    found = headrace
    try:
        for part in filter(None, path.split(".")):
            found = getattr(found, part)
    except AttributeError as missing:
        raise ModuleNotFoundError(str(missing), name=name) from None
    if not isinstance(found, ModuleType):
        raise ModuleNotFoundError(f"`{name}` is not a module.", name=name)
    return found


def install() -> None:
    """Makes `import tensorflow`, and imports from under it, give Headrace in this process.

    `tf.__version__` is then the release of TensorFlow whose behaviour Headrace follows.
    """
    if sys.modules.setdefault("tensorflow", headrace) is not headrace:
        raise RuntimeError("TensorFlow is already imported. Call `install()` before that.")
    vars(headrace)["__version__"] = TENSORFLOW_VERSION
    # The script is about to use these, so they load where TensorFlow's import would have been.
    for name in _EVERYDAY_NAMES:
        getattr(headrace, name)
