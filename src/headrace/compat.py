"""`install()`, after which `import tensorflow` gives Headrace; and `tf.compat`'s text helpers."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

import headrace
from headrace._src.namespaces import OUT_OF_SCOPE, explain_missing

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "install", "path_to_str", "v2"]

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


# `import tensorflow.compat.v1` must reach the finder, which says what to use instead.
__path__: list[str] = []
v2 = headrace


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Encodes text, and leaves bytes as they are."""
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if isinstance(bytes_or_text, bytes | bytearray):
        return bytes(bytes_or_text)
    raise TypeError(f"Expected binary or unicode string, got {bytes_or_text!r}")


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Decodes bytes, and leaves text as it is."""
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return as_bytes(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """Decodes bytes, and gives `str(value)` for anything else."""
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """A path object as text. Anything else is left as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path
