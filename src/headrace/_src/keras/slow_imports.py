"""Puts off the optional packages that Keras imports as it loads, which take longer than it does.

The modules below are told that their package is missing, which they expect. Afterwards they get
one of Keras's lazy modules in its place. Importing this file does not import Keras.
"""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from headrace._src.core.sites import importer

# For each of Keras's modules, the name under which it keeps each import that can wait.
_OPTIONAL: dict[str, dict[str, str]] = {
    "callbacks.orbax_checkpoint": {"jax": "jax"},
    "callbacks.remote_monitor": {"requests": "requests"},
    "saving.file_editor": {"ipython": "IPython"},
    "saving.saving_lib": {"huggingface_hub": "huggingface_hub"},
    "utils.audio_dataset_utils": {"signal": "scipy.signal", "wavfile": "scipy.io.wavfile"},
    "visualization.plot_bounding_box_gallery": {"patches": "matplotlib.patches"},
    "visualization.plot_image_gallery": {"plt": "matplotlib.pyplot"},
}


def _package(path: str) -> str:
    return path.partition(".")[0]


class _Refuser:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        frame = importer(sys._getframe(1))
        module = frame.f_globals.get("__name__", "") if frame else ""
        optional = _OPTIONAL.get(module.removeprefix("keras.src."), {})
        if _package(name) in map(_package, optional.values()):
            raise ModuleNotFoundError(f"{name} is imported on first use.", name=name)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Keras is to be loaded in this block."""
    refuser = _Refuser()
    sys.meta_path.insert(0, refuser)
    try:
        yield
    finally:
        sys.meta_path.remove(refuser)
    from keras.src.utils.module_utils import LazyModule

    for module, optional in _OPTIONAL.items():
        names = getattr(sys.modules.get(f"keras.src.{module}"), "__dict__", {})
        for name, path in optional.items():
            if names.get(name) is None and importlib.util.find_spec(_package(path)):
                names[name] = LazyModule(path, _package(path), required_attr="__name__")
