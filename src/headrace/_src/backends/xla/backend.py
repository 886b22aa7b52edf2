"""jax's devices, and the settings that Headrace uses them under, which are never global."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from headrace._src.core import devices, services, settings
from headrace._src.core.buffers import Buffer

_PLATFORMS = {"XLA_CPU": "cpu", "GPU": "gpu", "TPU": "tpu"}
_MEMORY_SHARES = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"  # jax refuses both.


def devices_of(kind: str, at_least: int = 1) -> list[Any]:
    wanted = max(at_least, len(devices.list_logical_devices("CPU")))
    is_chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if wanted > max(jax.config.values["jax_num_cpu_devices"], 1) and not is_chosen:
        with contextlib.suppress(RuntimeError):  # jax has started, with the devices that it has.
            jax.config.update("jax_num_cpu_devices", wanted)
    if devices.may_have_accelerators():
        _let_memory_grow()
    try:
        return jax.local_devices(backend=_PLATFORMS[kind])
    except RuntimeError:
        return []


def _let_memory_grow() -> None:
    """jax reads these as it starts. It would take 75% of each GPU at once, and never more."""
    is_chosen = any(name in os.environ for name in _MEMORY_SHARES)
    if os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false") == "false" and not is_chosen:
        os.environ[_MEMORY_SHARES[0]] = "0.95"


def wide_types() -> Any:
    """Outside such a block, jax narrows 64-bit numbers."""
    return jax.enable_x64(True)


def switches() -> tuple[bool, bool]:
    """Those of `tf.config` that compiled code depends on."""
    return settings.chosen.allows_tensor_float_32, settings.chosen.is_deterministic


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """What translation relies on, whatever the user has set for their own jax code."""
    is_reduced = settings.chosen.allows_tensor_float_32
    with (
        wide_types(),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("tensorfloat32" if is_reduced else "highest"),
    ):
        yield


class Device:
    """Its `lock` is held from when a launch takes its Variables until it has replaced them."""

    replicas = 1

    def __init__(self, name: str, target: Any) -> None:
        self.name, self.target, self.platform = name, target, target.platform
        self.sharding: Any = jax.sharding.SingleDeviceSharding(target)
        self.shares_host_memory = self.platform == "cpu"
        self.lock = threading.RLock()

    @functools.cached_property
    def true(self) -> Any:
        return self.upload(np.array(True))

    def upload(self, array: Any) -> Any:
        """The result may share the array's memory, so that must never change."""
        with wide_types():
            return jax.device_put(array, self.sharding)

    def copy(self, array: Any) -> Any:
        """One that may be donated, though another owner has `array`."""
        with wide_types():
            return jax.device_put(array, self.sharding, may_alias=False)

    def jit(self, function: Any, donates: tuple[int, ...], apart: Sequence[bool]) -> Any:
        """`apart` says which of the function's inputs each replica has its own of."""
        sharding = self.sharding
        return jax.jit(
            function, in_shardings=sharding, out_shardings=sharding, donate_argnums=donates
        )

    def compiler_options(self) -> dict[str, Any]:
        # Else the rounding to a half type between two ops may be left out.
        options = {"xla_allow_excess_precision": False}
        if self.platform == "gpu" and settings.chosen.is_deterministic:
            options["xla_gpu_deterministic_ops"] = True
        return options

    def place(self, value: np.ndarray | Buffer) -> Buffer:
        if not isinstance(value, Buffer):
            return Buffer(self, self.upload(value)).standing_for(value)
        if value.device is self:
            return value
        return Buffer(self, self.upload(value.array), value.verdict).standing_for(value)

    def launch(
        self, primitive: Any, types: Sequence[Any], operands: Sequence[Any], attrs: dict[str, Any]
    ) -> Sequence[np.ndarray | Buffer] | None:
        return services.accelerators().run_op(self.name, primitive, types, operands, attrs)

    def fetch(self, buffer: Buffer) -> np.ndarray:
        if buffer.verdict is not None:
            buffer.verdict.require()
        return download(buffer.array)


def download(array: Any) -> np.ndarray:
    """Waits for a jax array. Of one that several devices have, it takes the first copy."""
    return np.asarray(array if array.is_fully_addressable else array.addressable_data(0))


@functools.cache
def _device(name: str, kind: str, number: int) -> Device:
    return Device(name, devices_of(kind)[number])


def is_in_use() -> bool:
    return _device.cache_info().currsize > 0


def device_named(name: str) -> Device:
    return _device(name, *devices.physical_place(name))
