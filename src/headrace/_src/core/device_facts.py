"""What scripts ask about the machine's devices and their names."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from headrace._src.core import devices, services

_PART = re.compile(r"(?:(job|replica|task):(.*)|(?:device:)?([A-Za-z]\w*)(?::(\d+|\*))?)")


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """A device's name in parts, any of which may be left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        if self.device_type in ("cpu", "gpu"):
            object.__setattr__(self, "device_type", self.device_type.upper())

    @classmethod
    def from_string(cls, spec: str | None) -> DeviceSpec:
        """Parses a name such as `/job:worker/task:0/device:GPU:1`."""
        parts: dict[str, Any] = {}
        for text in filter(None, (spec or "").split("/")):
            match = _PART.fullmatch(text)
            if match is None:
                raise ValueError(f"Unknown attribute {text!r} in the device's name {spec!r}.")
            key, value, kind, index = match.groups()
            if key:
                parts[key] = value if key == "job" else int(value)
            else:
                parts["device_type"] = kind
                parts["device_index"] = None if index in (None, "*") else int(index)
        return cls(**parts)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        """The same as `from_string`."""
        return self.from_string(spec)

    def to_string(self) -> str:
        """The name, with the parts that are set."""
        parts = {"job": self.job, "replica": self.replica, "task": self.task}
        if self.device_type is not None:
            index = "*" if self.device_index is None else self.device_index
            parts["device"] = f"{self.device_type}:{index}"
        return "".join(f"/{key}:{value}" for key, value in parts.items() if value is not None)

    def replace(self, **changes: Any) -> DeviceSpec:
        """A copy with other parts."""
        return dataclasses.replace(self, **changes)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """A copy with the parts that `dev` sets."""
        return self.replace(**{key: x for key, x in vars(dev).items() if x is not None})


def _accelerator(kind: str, number: int) -> Any:
    return services.accelerators().devices_of(kind)[number]


def get_device_details(device: devices.PhysicalDevice) -> dict[str, Any]:
    """An accelerator's `device_name`. The CPU has no details."""
    spec = DeviceSpec.from_string(devices.require_known(device).name.replace("physical_", ""))
    if device.device_type == "CPU":
        return {}
    return {"device_name": _accelerator(device.device_type, spec.device_index or 0).device_kind}


def get_memory_info(device: str) -> dict[str, int]:
    """The `current` and `peak` bytes in use on an accelerator."""
    spec = DeviceSpec.from_string(device)
    name = f"{spec.device_type}:{spec.device_index or 0}"
    known = [found.name for found in devices.list_logical_devices(spec.device_type)]
    is_accelerator = spec.device_type != "CPU" and f"/device:{name}" in known
    figures = is_accelerator and _accelerator(*devices.physical_place(name)).memory_stats()
    if not figures:
        raise ValueError(f"Allocator stats not available for device {device!r}")
    return {"current": figures["bytes_in_use"], "peak": figures["peak_bytes_in_use"]}


def gpu_device_name() -> str:
    """The name of the first visible GPU, or ""."""
    return next((found.name for found in devices.list_logical_devices("GPU")), "")


def _gpus(maker: str) -> list[Any]:
    count = len(devices.list_physical_devices("GPU"))
    found = (_accelerator("GPU", number) for number in range(count))
    return [gpu for gpu in found if maker in gpu.client.platform_version.lower()]


def is_gpu_available(
    cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None
) -> bool:
    """Whether a GPU is visible, and is of the kind that is asked for."""
    least = tuple(min_cuda_compute_capability or ())
    return bool(gpu_device_name()) and any(
        tuple(map(int, re.findall(r"\d+", getattr(gpu, "compute_capability", "")))) >= least
        for gpu in _gpus("cuda" if cuda_only or least else "")
    )


def is_built_with_cuda() -> bool:
    """Whether the installed jax drives an NVIDIA GPU here."""
    return bool(_gpus("cuda"))


def is_built_with_rocm() -> bool:
    """Whether the installed jax drives an AMD GPU here."""
    return bool(_gpus("rocm"))


def is_built_with_gpu_support() -> bool:
    """Whether the installed jax drives any GPU here."""
    return bool(_gpus(""))


def is_built_with_xla() -> bool:
    """Whether jax is installed, through which Headrace reaches XLA."""
    return bool(devices.list_physical_devices("XLA_CPU"))
