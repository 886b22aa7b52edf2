"""Notices when a program imports Keras or TensorFlow's names. Until then it loads nothing more."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from headrace._src.core import sites
from headrace._src.namespaces import OUT_OF_SCOPE

_KERAS_SETTINGS = "keras.src.backend.config"


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "keras":
            spec = self._ask_the_others(name)
            if spec is not None and spec.loader is not None:
                spec.loader = _KerasLoader(spec.loader)  # type: ignore[assignment]
            return spec
        if name == "tensorflow":
            is_ours = _keras_needs_it() or (_user_asks() and not self._ask_the_others(name))
        elif name.startswith("tensorflow."):
            is_ours = sys.modules.get("tensorflow") is sys.modules["headrace"]
        else:
            is_ours = name.startswith(_SERVED_BY_ALIAS) or _is_out_of_scope(name, path)
        if not is_ours:
            return None
        from headrace._src.tools import tensorflow_alias

        return tensorflow_alias.spec_for(name, by_keras=_keras_needs_it())

    def _ask_the_others(self, name: str) -> ModuleSpec | None:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        return next(filter(None, specs), None)


_SERVED_BY_ALIAS = ("headrace.keras.", "headrace.__internal__", "headrace.experimental.dtensor")


def _is_out_of_scope(name: str, path: Any) -> bool:
    top, _, rest = name.partition(".")
    return top == "headrace" and rest in OUT_OF_SCOPE and not PathFinder.find_spec(name, path)


def _keras_needs_it() -> bool:
    """Whether Keras is loading, or has loaded, its TensorFlow backend."""
    settings = sys.modules.get(_KERAS_SETTINGS)
    return hasattr(settings, "backend") and settings.backend() == "tensorflow"  # type: ignore[union-attr]


def _user_asks() -> bool:
    """Libraries that only probe for TensorFlow must go on finding none."""
    frame = sites.importer(sys._getframe(2))
    return frame is not None and f"-packages{os.sep}" not in frame.f_code.co_filename


class _KerasLoader:
    """Loads Keras as usual, and then adapts it, if it has come to run on Headrace."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, keras: ModuleType) -> None:
        from headrace._src.keras import choice, slow_imports

        keras.__loader__ = vars(keras)["__spec__"].loader = self._loader
        sites.hide_package(keras.__path__[0])
        with slow_imports.deferred():
            self._loader.exec_module(keras)
        if choice.runs_on_headrace(keras):
            from headrace._src.keras import adaptation

            adaptation.adapt()


def install() -> None:
    sys.meta_path.insert(0, _Finder())
