"""The switches of `tf.config`. Results on the CPU depend on none of them."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass
class _Settings:
    intra_op_threads: int = 0
    inter_op_threads: int = 0
    threads_are_fixed: bool = False  # The runtime has started.
    allows_tensor_float_32: bool = True
    is_deterministic: bool = False
    jit: str = ""
    optimizer_options: dict[str, Any] = dataclasses.field(default_factory=dict)


chosen = _Settings()


def enable_op_determinism() -> None:
    """Makes the same inputs and seeds give the same results on a GPU, as they do on the CPU."""
    chosen.is_deterministic = True


def set_jit(enabled: bool | str) -> None:
    """Is only remembered, as every `tf.function` is compiled."""
    chosen.jit = "autoclustering" if enabled else ""


def get_jit() -> str:
    """Gives "autoclustering" after `set_jit(True)`, and otherwise ""."""
    return chosen.jit


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Is only remembered: these name passes of TensorFlow's, and Headrace's always run."""
    chosen.optimizer_options |= options


def get_experimental_options() -> dict[str, Any]:
    """What `set_experimental_options` was given."""
    defaults = {"disable_model_pruning": False, "disable_meta_optimizer": False}
    return defaults | chosen.optimizer_options


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Allows or forbids a GPU to multiply float32 at a lower precision. It starts allowed."""
    chosen.allows_tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """The value last given to `enable_tensor_float_32_execution`."""
    return chosen.allows_tensor_float_32


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Sets how many threads may compute at once, before anything is compiled. 0 uses every CPU."""
    count = max(operator.index(num_threads), 0)
    if chosen.threads_are_fixed and count != chosen.intra_op_threads:
        raise RuntimeError("Intra op parallelism cannot be modified after initialization.")
    chosen.intra_op_threads = count


def get_intra_op_parallelism_threads() -> int:
    """The value last given to `set_intra_op_parallelism_threads`."""
    return chosen.intra_op_threads


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Limits how many ops run side by side. A function's ops run in order, so any limit holds."""
    chosen.inter_op_threads = operator.index(num_threads)


def get_inter_op_parallelism_threads() -> int:
    """The value last given to `set_inter_op_parallelism_threads`."""
    return chosen.inter_op_threads
