"""jax's devices, and the settings that Headrace uses them under, which are never global."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from headrace._src.core import devices

_PLATFORMS = {"XLA_CPU": "cpu", "GPU": "gpu", "TPU": "tpu"}


def devices_of(kind: str) -> list[Any]:
    try:
        return jax.local_devices(backend=_PLATFORMS[kind])
    except RuntimeError:
        return []


def wide_types() -> Any:
    """Outside such a block, jax narrows 64-bit numbers."""
    return jax.enable_x64(True)


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """What translation relies on, whatever the user has set for their own jax code."""
    with (
        wide_types(),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),
    ):
        yield


class Device:
    """Its `lock` is held from when a launch takes its Variables until it has replaced them."""

    def __init__(self, name: str, target: Any) -> None:
        self.name = name
        self.sharding = jax.sharding.SingleDeviceSharding(target)
        self.lock = threading.RLock()

    def upload(self, array: Any) -> Any:
        """The result may share the array's memory, so that must never change."""
        with wide_types():
            return jax.device_put(array, self.sharding)


def download(value: Any) -> np.ndarray:
    """A value as the host sees it. It may be a read-only view of a device's buffer."""
    return value if type(value) is np.ndarray else np.asarray(value)


@functools.cache
def _device(name: str, kind: str, number: int) -> Device:
    return Device(name, devices_of(kind)[number])


def device_named(name: str) -> Device:
    return _device(name, *devices.physical_place(name))
