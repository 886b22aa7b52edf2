"""The names that a SavedModel's folder and graphs use, and the options of `save` and `load`."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.formats import files, gfile
from headrace._src.ir.types import object_scalar
from headrace._src.tensor.box import Tensor
from headrace._src.train.trackable import Trackable

SERVING, TRAINING, GPU, TPU = "serve", "train", "gpu", "tpu"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
PREDICT_METHOD_NAME, CLASSIFY_METHOD_NAME, REGRESS_METHOD_NAME = (
    f"tensorflow/serving/{method}" for method in ("predict", "classify", "regress")
)
PREDICT_INPUTS = CLASSIFY_INPUTS = REGRESS_INPUTS = "inputs"
PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "classes", "scores"
SAVED_MODEL_SCHEMA_VERSION = 1
SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT = "saved_model.pb", "saved_model.pbtxt"
ASSETS_DIRECTORY = "assets"
VARIABLES_DIRECTORY = VARIABLES_FILENAME = "variables"
LARGEST_GRAPH = 2**31 - 1  # In bytes: the limit of a protocol buffer.

# The kinds of object that are not plain holders of attributes.
LIST, TUPLE, DICT = (f"trackable_{kind}_wrapper" for kind in ("list", "tuple", "dict"))
SIGNATURES, OBJECT = "signature_map", "_generic_user_object"


def variables_prefix(folder: str) -> str:
    return gfile.join(folder, VARIABLES_DIRECTORY, VARIABLES_FILENAME)


@public
def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder has the file that every SavedModel has."""
    return gfile.exists(gfile.join(files.path_of(export_dir), SAVED_MODEL_FILENAME_PB))


class Asset(Trackable):
    """A file that `save` copies into the model. Ops take it as its path, which `load` updates."""

    _by_path: ClassVar[weakref.WeakValueDictionary[int, Asset]] = weakref.WeakValueDictionary()

    @public
    def __init__(self, path: Any) -> None:
        name = files.path_of(path).encode(errors="surrogateescape")
        self._path = Tensor(object_scalar(name), dtypes.string)
        self._by_path[id(self._path._value)] = self

    @classmethod
    def _with_path(cls, array: np.ndarray) -> Asset | None:
        """The Asset whose `asset_path` holds this very array, which a function may capture."""
        return cls._by_path.get(id(array))

    @property
    def asset_path(self) -> Tensor:
        """Where the file is now, as a string tensor."""
        return self._path.__copy__()

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.asset_path


class SaveOptions:
    """`function_aliases` names functions for converters, and `extra_tags` go beside "serve".

    Without `experimental_custom_gradients`, a loaded model has the gradients of its ops. The rest
    change nothing: there is one device, and no custom ops or debugging information.
    """

    def __init__(
        self,
        namespace_whitelist: Any = None,
        save_debug_info: bool = False,
        function_aliases: dict[str, Any] | None = None,
        experimental_debug_stripper: bool = False,
        experimental_io_device: str | None = None,
        experimental_variable_policy: Any = None,
        experimental_custom_gradients: bool = True,
        experimental_image_format: bool = False,
        experimental_skip_saver: bool = False,
        experimental_sharding_callback: Any = None,
        extra_tags: Any = None,
    ) -> None:
        self.function_aliases = dict(function_aliases or {})
        self.experimental_custom_gradients = experimental_custom_gradients
        self.extra_tags = list(extra_tags or ())


class LoadOptions:
    """With `allow_file_access`, a model may read and write files other than its own assets.

    With `allow_partial_checkpoint`, a Variable that has no saved value is zero.
    """

    def __init__(
        self,
        allow_partial_checkpoint: bool = False,
        experimental_io_device: str | None = None,
        experimental_skip_checkpoint: bool = False,
        experimental_variable_policy: Any = None,
        experimental_load_function_aliases: bool = False,
        *,
        allow_file_access: bool = False,
    ) -> None:
        self.allow_partial_checkpoint = allow_partial_checkpoint
        self.experimental_skip_checkpoint = experimental_skip_checkpoint
        self.experimental_load_function_aliases = experimental_load_function_aliases
        self.allow_file_access = allow_file_access
