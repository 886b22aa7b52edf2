"""Devices: which there are, and which one a thread has asked for."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.core import services
from headrace._src.core.sites import explained, warn

HOST = "CPU:0"
FEED = "CPU:input"  # The host, moving a step's input or output, with no wait for earlier steps.
_INSTALL = "Install it with `pip install 'headrace[xla]'`"
_NAME = re.compile(r"(?:(?:job|replica|task):[^/]*/?)*(?:device:)?([A-Za-z]\w*)?(?::(\d+|\*))?")
_ACCELERATORS = ("GPU", "TPU")


class PhysicalDevice(NamedTuple):
    """A device of this machine, whether it is visible or not."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One of the logical devices that a physical one is split into. `memory_limit` is in MB."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class _Settings:
    is_soft = True
    visible: dict[str, list[int]] = {}  # By type, where not all are.
    growing: dict[PhysicalDevice, bool] = {}
    splits: dict[PhysicalDevice, list[LogicalDeviceConfiguration]] = {}
    warned_of: set[str] = set()


class _Scope(threading.local):
    """The innermost `tf.device` of this thread, as "GPU:0". Each trace starts with none."""

    device = ""
    outer: tuple[str, ...] = ()


scope = _Scope()
# An entry for each open block, of any thread, that names an XLA device. Calls test only this.
open_blocks: list[None] = []


def is_xla(device: str) -> bool:
    return device not in ("", HOST, FEED)


def full_name(device: str) -> str:
    return f"/job:localhost/replica:0/task:0/device:{device}"


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False


@functools.cache
def may_have_accelerators() -> bool:
    """Importing jax takes a second, and without a plugin it would find only the CPU."""
    return _is_installed("jax_plugins") or _is_installed("libtpu")


def default_accelerator() -> str:
    """Where large work goes when no block says: the first visible GPU, or else nowhere."""
    return "GPU:0" if may_have_accelerators() and _visible("GPU") else ""


def for_large_work() -> str:
    """The accelerator that this thread's block names, or without a block the default one."""
    device = scope.device or default_accelerator()
    return device if is_xla(device) else ""


def sync_devices() -> None:
    """Waits until the devices have done all that they were given, and raises any error of it."""
    if services.accelerators.loaded is not None:
        services.accelerators().wait()


def _count(kind: str) -> int:
    if kind == "CPU":
        return 1
    if kind not in ("XLA_CPU", *_ACCELERATORS) or not _is_installed("jax"):
        return 0
    is_possible = kind == "XLA_CPU" or may_have_accelerators()
    return len(services.accelerators().devices_of(kind)) if is_possible else 0


def _kinds(device_type: str | None) -> tuple[str, ...]:
    """XLA_CPU is the CPU again, so it is listed only when asked for."""
    return ("CPU", *_ACCELERATORS) if device_type is None else (device_type,)


def _physical(kind: str, number: int) -> PhysicalDevice:
    return PhysicalDevice(f"/physical_device:{kind}:{number}", kind)


def _visible(kind: str) -> list[int]:
    return _Settings.visible[kind] if kind in _Settings.visible else list(range(_count(kind)))


def physical_place(device: str) -> tuple[str, int]:
    """The type and the physical number of a device that a block has asked for."""
    kind, _, number = device.partition(":")
    return kind, _visible(kind)[int(number)]


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this machine that Headrace can use."""
    return [_physical(kind, n) for kind in _kinds(device_type) for n in range(_count(kind))]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that `set_visible_devices` has not hidden."""
    return [_physical(kind, n) for kind in _kinds(device_type) for n in _visible(kind)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` can name: the visible ones, numbered from 0."""
    return [
        LogicalDevice(f"/device:{kind}:{number}", kind)
        for kind in _kinds(device_type)
        for number in range(_logical_count(kind))
    ]


def _logical_count(kind: str) -> int:
    return sum(len(_Settings.splits.get(_physical(kind, n), [None])) for n in _visible(kind))


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Gives the CPU several names. An accelerator stays one device, whose memory jax manages."""
    if require_known(device).device_type != "CPU" and len(logical_devices) != 1:
        raise NotImplementedError(explained("Only the CPU can be split into logical devices."))
    if device.device_type == "CPU" and any(x.memory_limit is not None for x in logical_devices):
        raise ValueError("Setting memory limit on CPU virtual devices is currently not supported.")
    _Settings.splits[device] = list(logical_devices) or [LogicalDeviceConfiguration()]


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """The value last given to `set_logical_device_configuration`."""
    return _Settings.splits.get(require_known(device))


def require_known(device: Any) -> PhysicalDevice:
    if not isinstance(device, PhysicalDevice) or device not in list_physical_devices(device[1]):
        raise ValueError(f"Unrecognized device: {device!r}")
    return device


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices, or those of one type. The CPU is always visible."""
    given = [devices] if isinstance(devices, PhysicalDevice | str) else devices
    chosen = set(map(require_known, given))
    for kind in set(_kinds(device_type)) - {"CPU"}:
        numbers = [int(d.name.rpartition(":")[2]) for d in chosen if d.device_type == kind]
        _Settings.visible[kind] = sorted(numbers)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Changes nothing: a GPU's memory always grows as it is needed."""
    if require_known(device).device_type != "GPU":
        raise ValueError("Cannot set memory growth on a device that is not a GPU.")
    _Settings.growing[device] = bool(enable)


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    """The value last given to `set_memory_growth`."""
    return _Settings.growing.get(require_known(device))


def set_soft_device_placement(enabled: bool) -> None:
    """Whether asking for a missing device falls back on another, or is an error."""
    _Settings.is_soft = bool(enabled)


def get_soft_device_placement() -> bool:
    """The value last given to `set_soft_device_placement`."""
    return _Settings.is_soft


def _resolved(name: str) -> str:
    parts = _NAME.fullmatch(name.lstrip("/"))
    if parts is None:
        raise ValueError(f"{name!r} is not a device's name, such as '/CPU:0'.")
    if parts[1] is None:
        return scope.device
    kind = parts[1].upper().replace("XLA_GPU", "GPU")
    number = 0 if parts[2] in (None, "*") else int(parts[2])
    if kind == "XLA_CPU" and not _is_installed("jax"):
        raise ImportError(explained(f"The device {name} needs jax.", f"{_INSTALL}."))
    count = _logical_count(kind)
    if number < count:
        return HOST if kind == "CPU" else f"{kind}:{number}"
    lacks_jax = kind in _ACCELERATORS and not _is_installed("jax")
    advice = [f"A {kind} is used through jax. {_INSTALL}, and jax's plugin for it."] * lacks_jax
    if not _Settings.is_soft:
        raise RuntimeError(
            explained(f"There is no device {name}, and soft placement is off.", *advice)
        )
    substitute = f"{kind}:0" if count else HOST
    if f"{kind}:{number}" not in _Settings.warned_of:
        _Settings.warned_of.add(f"{kind}:{number}")
        where = "the CPU" if substitute == HOST else substitute
        what = f"There is no device {name}, so this block runs on {where}."
        warn(what, *advice, kind=RuntimeWarning)
    return substitute


class _Block:
    """What `tf.device` returns. It may be entered any number of times."""

    def __init__(self, device: str) -> None:
        self._device = device

    def __enter__(self) -> None:
        scope.outer += (scope.device,)
        scope.device = self._device
        if is_xla(self._device):
            open_blocks.append(None)

    def __exit__(self, *error: Any) -> None:
        scope.device, scope.outer = scope.outer[-1], scope.outer[:-1]
        if is_xla(self._device):
            open_blocks.pop()


def feeding() -> contextlib.AbstractContextManager[None]:
    """A block of staged ops that move a step's input or output."""
    return _Block(FEED)


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose compiled functions, large eager ops and new Variables are on the named device.

    It may be around a call or inside the function. A missing device is replaced, with one warning.
    """
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name
    name = name.to_string() if hasattr(name, "to_string") else name  # A DeviceSpec.
    if name is not None and not isinstance(name, str):
        raise ValueError(f"A device is named by a string such as '/CPU:0', not by {name!r}.")
    return _Block("" if name is None else _resolved(name))
