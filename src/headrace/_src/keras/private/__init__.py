"""The private modules of TensorFlow that Keras imports, each with only the names that it uses."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from headrace._src.namespaces import PrivateModule

_HERE = "keras.private"
# Keras knows these two classes by "tensorflow.python." in the name of their own module, and the
# first also by how that name ends.
_COMPOSITES = "__internal__.tensorflow.python.ragged_tensor"
# By its path under `tensorflow`, the module under `_src` that has each name, and its name there.
NAMES = {
    "__internal__.CompositeTensor": "core.trees:Composite",
    "__internal__.EagerTensor": f"{_HERE}.modes:EagerTensor",
    "__internal__.FuncGraph": f"{_HERE}.scratch_graphs:FuncGraph",
    "__internal__.distribute.interim.maybe_merge_call": "distribute.strategy:maybe_merge_call",
    "__internal__.distribute.strategy_supports_no_merge_call": (
        "distribute.strategy:strategy_supports_no_merge_call"
    ),
    "__internal__.eager_context.eager_mode": "function.modes:init_scope",
    "__internal__.smart_cond.smart_cond": f"{_HERE}.ops:smart_cond",
    "__internal__.tf2.enabled": f"{_HERE}.modes:always",
    "__internal__.tracking.AutoTrackable": "train.trackable:AutoTrackable",
    "__internal__.tracking.Trackable": "train.trackable:Trackable",
    "__internal__.tracking.no_automatic_dependency_tracking": f"{_HERE}.modes:unchanged",
    "__internal__.types.Tensor": "tensor.wrappers:VariableWrapper",
    f"{_COMPOSITES}.RaggedTensor": "ops.ragged:RaggedTensor",
    f"{_COMPOSITES}.SparseTensor": "ops.sparse:SparseTensor",
    "compiler.tf2xla.python.xla.dynamic_update_slice": f"{_HERE}.ops:dynamic_update_slice",
    "python.eager.context.async_wait": "core.devices:sync_devices",
    "python.eager.context.context": f"{_HERE}.modes:Context",
    "python.framework.config.is_op_determinism_enabled": f"{_HERE}.modes:never",
    "python.framework.tensor_util.is_tf_type": "ops.context:is_tensor",
    "python.framework.type_spec_registry.get_name": f"{_HERE}.spec_names:get_name",
    "python.framework.type_spec_registry.lookup": f"{_HERE}.spec_names:lookup",
    "python.ops.math_ops.is_nan": "ops.logic:is_nan",
    "python.util.deprecation.silence": f"{_HERE}.modes:no_warnings",  # For TensorBoard.
    "python.trackable.data_structures.ListWrapper": f"{_HERE}.modes:ListWrapper",
    "python.trackable.data_structures._DictWrapper": f"{_HERE}.modes:DictWrapper",
    **{
        f"python.ops.linalg.sparse.sparse_csr_matrix_ops.{name}": f"{_HERE}.ops:{name}"
        for name in (
            "sparse_tensor_to_csr_sparse_matrix",
            "sparse_matrix_sparse_mat_mul",
            "csr_sparse_matrix_to_sparse_tensor",
        )
    },
}
# Keras imports these on every run, and uses them only in `keras.distribution`.
_EMPTY = ("experimental.dtensor",)


class _Module(PrivateModule):
    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__.partition('.')[2]}.{name}"
        found: Any = module_at(path)
        if path in NAMES:
            home, _, original = NAMES[path].partition(":")
            importlib.import_module("headrace._src.tensor")  # It completes Tensor, and the specs.
            found = getattr(importlib.import_module(f"headrace._src.{home}"), original)
        if found is None:
            raise AttributeError(
                f"Headrace does not have `tf.{path}`. Of TensorFlow's private code, it has only "
                "what Keras needs."
            )
        return vars(self).setdefault(name, found)


@functools.cache
def module_at(path: str) -> PrivateModule | None:
    """The private module with this path under `tensorflow`, if there is one."""
    if path not in _EMPTY and not any(name.startswith(f"{path}.") for name in NAMES):
        return None
    module = _Module(f"tensorflow.{path}")
    module.__path__ = []
    return module


def rename_composites() -> None:
    """Gives ragged and sparse tensors the module that Keras looks for. Pickles can import it."""
    home = f"headrace.{_COMPOSITES}"
    for name in ("RaggedTensor", "SparseTensor"):
        getattr(importlib.import_module(home), name).__module__ = home
