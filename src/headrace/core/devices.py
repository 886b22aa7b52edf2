"""Devices. There is one, the CPU, and ops that ask for another run on it."""

from __future__ import annotations

import contextlib
import re
import warnings
from typing import Any, NamedTuple

from headrace.core.sites import explained, user_site


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class _Placement:
    is_soft = True
    has_warned = False


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this machine that Headrace can use."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that `tf.device` can name."""
    return [LogicalDevice("/device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Chooses among the physical devices. The CPU is always visible."""
    for chosen in devices if isinstance(devices, list) else [devices]:
        if chosen not in list_physical_devices():
            raise ValueError(f"Unrecognized device: {chosen!r}")


def set_soft_device_placement(enabled: bool) -> None:
    """Whether asking for a missing device falls back on the CPU, or is an error."""
    _Placement.is_soft = bool(enabled)


def get_soft_device_placement() -> bool:
    """The value last given to `set_soft_device_placement`."""
    return _Placement.is_soft


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose ops run on the named device, or on the CPU, with one warning."""
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name
    if name is not None and not isinstance(name, str):
        raise ValueError(f"A device is named by a string such as '/CPU:0', not by {name!r}.")
    kinds = re.sub(r"(job|replica|task):[^/]*|device:|:\d+|:\*|/", "", name or "")
    if not re.fullmatch(r"\w*", kinds):
        raise ValueError(f"{name!r} is not a device's name, such as '/CPU:0'.")
    if kinds.upper() not in ("", "CPU"):
        if not _Placement.is_soft:
            raise RuntimeError(f"There is no device {name}, and soft placement is off.")
        if not _Placement.has_warned:
            _Placement.has_warned = True
            site = user_site()
            text = explained(f"There is no device {name}, so this block runs on the CPU.")
            warnings.warn_explicit(text, RuntimeWarning, site.file, site.line)
    return contextlib.nullcontext()
