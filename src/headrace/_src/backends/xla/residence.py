"""Variables whose values are on a device.

A launch borrows a Variable's cell (see `device_ownership`) and keeps it afterwards. The value comes
home only when something on the host wants the cell, be it eager code, machine code or a checkpoint.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.backends.xla.backend import Device, device_named
from headrace._src.ir.types import contents_of
from headrace._src.runtime import bridge, device_ownership
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.structs import Block

_lend, _take_home = (
    bridge.builtin(device_ownership.lend),
    bridge.builtin(device_ownership.take_home),
)
# A smaller value is copied out of its cell, so its address says nothing. It is quickly compared.
_LARGEST_COMPARED = 1024


class Resident:
    """The device's side of one Variable. The cell owns it during a loan, as it may outlive
    Python's handles."""

    def __init__(self, handle: Handle) -> None:
        self.array: Any = None
        self.device: Any = None
        self._dtype, self._address = handle.dtype, handle.address
        self._lock_word = bridge.word(self._address, Block, "lock")
        # The host's copy of `array`, if it has one. Being held, it is never changed in place.
        self._twin: np.ndarray | None = None

    def is_lent_to(self, device: Device) -> bool:
        return self._lock_word.value < 0 and self.device is device

    def replacing(self, array: Any) -> list[tuple[Any, str, Any]]:
        """The arguments of the `setattr` calls that give the Variable a new value."""
        return [(self, "array", array), (self, "_twin", None)]

    def catch_up(self, handle: Handle, device: Device) -> None:
        """A signal's handler may have taken the cell home in the middle of its thread's launch."""
        if self._twin is None and not self.is_lent_to(device):
            handle.store(0, np.array(self.array, order="C"))

    def is_copy_of(self, value: np.ndarray) -> bool:
        twin = self._twin
        if twin is None or twin.shape != value.shape:
            return False
        if value.nbytes <= _LARGEST_COMPARED:
            return twin.tobytes() == value.tobytes()
        return twin.ctypes.data == value.ctypes.data

    def borrow(self, handle: Handle, device: Device) -> None:
        def fetch() -> None:
            value = handle.load(0)
            if self.device is not device or not self.is_copy_of(value):
                self.array, self._twin, self.device = device.upload(value), value, device

        _lend(handle.native, self, fetch)

    def __call__(self) -> None:
        """The host wants the cell. The device keeps its copy, in case that was only to read it."""

        def store(capsule: Any) -> None:
            if self._twin is None:
                value = np.array(self.array, order="C")
                bridge.store(capsule, self._dtype, 0, value)
                self._twin = value

        device = self.device
        with device.lock:
            if self.device is device:
                _take_home(self._address, store)


_by_handle: weakref.WeakKeyDictionary[Handle, Resident] = weakref.WeakKeyDictionary()
_by_address: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
_registering = threading.Lock()


def resident_of(handle: Handle) -> Resident:
    """The same for all handles of a cell."""
    resident = _by_handle.get(handle)
    if resident is None:
        with _registering:
            resident = _by_address.get(handle.address)
            # A dead cell's resident may linger, and its address be used again.
            if resident is None or resident._dtype is not handle.dtype:
                resident = _by_address[handle.address] = Resident(handle)
            _by_handle[handle] = resident
    return resident


def borrow_all(handles: Sequence[Handle], residents: Sequence[Resident], device: Device) -> None:
    """Call it without the device's lock, as it may wait for a thread that wants that."""
    for handle, resident in zip(handles, residents, strict=True):
        if not resident.is_lent_to(device):
            resident.borrow(handle, device)


def place(handle: Handle, device_name: str) -> None:
    """Moves a new Variable to a device, if that can hold it."""
    if not contents_of(handle.dtype)[0].dtype.is_handle:
        resident_of(handle).borrow(handle, device_named(device_name))


def location_of(handle: Handle) -> str | None:
    """The device that has a Variable's current value, if any."""
    resident = _by_handle.get(handle)
    if resident is None or resident.device is None:
        return None
    is_current = resident.is_lent_to(resident.device) or resident.is_copy_of(handle.load(0))
    return resident.device.name if is_current else None
