"""A tensor's value on a device, and all that the rest of Headrace asks of a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from headrace._src.core import devices, services

# Once the host has a copy of so few elements, an op on them is quicker there.
_SMALL = 4096


class Device(Protocol):
    name: str

    def place(self, value: np.ndarray | Buffer) -> Buffer:
        """Starts to copy a value to this device, unless it is there."""

    def launch(
        self, primitive: Any, types: Sequence[Any], operands: Sequence[Any], attrs: dict[str, Any]
    ) -> Sequence[np.ndarray | Buffer] | None:
        """Starts one op. Gives None for an op that only the host can run."""

    def fetch(self, buffer: Buffer) -> np.ndarray:
        """Waits for a value, and gives a read-only view of it in the host's memory."""


class Buffer:
    """An immutable value on a device, which may still be being computed.

    Like an IR value, it has a `shape`, and its NumPy array is `concrete`.
    """

    __slots__ = ("_host", "_is_fetched", "array", "device", "shape", "verdict")
    __array_ufunc__ = None  # The short cuts through NumPy then leave it to `bind`.
    op = base = None

    def __init__(self, device: Any, array: Any, verdict: Any = None) -> None:
        self.device, self.array, self.shape = device, array, array.shape
        self.verdict = verdict  # Of the launches before it, if one of them may yet fail.
        self._host: np.ndarray | None = None
        self._is_fetched = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def identity(self) -> np.ndarray:
        """The array that `concrete` fills, so that tapes and traces know the two for one value."""
        if self._host is None:
            self._host = np.empty(self.shape, self.dtype)
        return self._host

    @property
    def concrete(self) -> np.ndarray:
        if not self._is_fetched:
            self.identity[...] = self.device.fetch(self)
            self._is_fetched = True
        return self.identity

    def standing_for(self, original: np.ndarray | Buffer) -> Buffer:
        """Notes that it is a copy, which takes the identity of its original."""
        if isinstance(original, Buffer):
            self._host, self._is_fetched = original.identity, original._is_fetched
        else:
            self._host, self._is_fetched = original, True
        return self

    def view(self) -> Buffer:
        """The same value with an identity of its own."""
        twin = Buffer(self.device, self.array, self.verdict)
        return twin.standing_for(self.identity.view()) if self._is_fetched else twin

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.concrete, dtype)


def on_host(value: Any) -> Any:
    """`value`, or if it is on a device, its NumPy array."""
    return value.concrete if type(value) is Buffer else value


def moved(value: np.ndarray | Buffer, device: str) -> np.ndarray | Buffer:
    if not devices.is_xla(device):
        return on_host(value)
    return services.accelerators().device_named(device).place(value)


def device_of(values: Sequence[Any]) -> Device | None:
    """Where an op on these values runs, if any of them draws it to a device."""
    for value in values:
        if type(value) is Buffer and not (value._is_fetched and value.size <= _SMALL):
            return value.device
    return None
