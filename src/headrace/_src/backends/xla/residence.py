"""Variables whose values are on a device.

A launch borrows a Variable's cell (see `device_ownership`) and keeps it afterwards. Eager ops read
and replace the value there. It comes home only when the host wants the cell itself.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from headrace._src.backends.xla import streams
from headrace._src.backends.xla.backend import Device, device_named, download
from headrace._src.core.buffers import Buffer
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
        self._verdict: streams.Verdict | None = None  # Of the launch that last wrote it.
        self._is_shared = False  # Whether a tensor, or the host, may have the memory of `array`.
        self._dtype, self._address = handle.dtype, handle.address
        self._lock_word = bridge.word(self._address, Block, "lock")
        # The host's copy of `array`, if it has one. Being held, it is never changed in place.
        self._twin: np.ndarray | None = None

    def is_lent_to(self, device: Device) -> bool:
        return self._lock_word.value < 0 and self.device is device

    def donation(self) -> Any:
        """The value, in a buffer that a launch may overwrite."""
        return self.device.copy(self.array) if self._is_shared else self.array

    def replace(self, array: Any, verdict: streams.Verdict | None, is_shared: bool = False) -> None:
        self.array, self._verdict, self._is_shared, self._twin = array, verdict, is_shared, None

    def is_copy_of(self, value: np.ndarray) -> bool:
        twin = self._twin
        if twin is None or twin.shape != value.shape:
            return False
        if value.nbytes <= _LARGEST_COMPARED:
            return twin.tobytes() == value.tobytes()
        return twin.ctypes.data == value.ctypes.data

    def is_current(self, handle: Handle) -> bool:
        """Whether the device has the value, though the host may have taken the cell to read it."""
        if self.device is None:
            return False
        return self.is_lent_to(self.device) or self.is_copy_of(handle.load(0))

    def borrow(self, handle: Handle, device: Device) -> None:
        def fetch() -> None:
            value = handle.load(0)
            if self.device is not device or not self.is_copy_of(value):
                self.replace(device.upload(value), None, is_shared=device.shares_host_memory)
                self._twin, self.device = value, device

        _lend(handle.native, self, fetch)

    def read(self, handle: Handle) -> np.ndarray | Buffer:
        """The value for an eager op: on the device, if it is there."""
        device = self._device_for_ops(handle)
        if device is not None:
            with device.lock:
                if self.is_lent_to(device):
                    return self._share()
        return handle.load(0)

    def update(self, handle: Handle, change: Callable[[Buffer], np.ndarray | Buffer]) -> bool:
        """Replaces the value by `change(value)` if it is on a device, and says whether it is."""
        streams.settle()
        device = self._device_for_ops(handle)
        if device is None:
            return False
        self._await_writer()
        with device.lock:
            if not self.is_lent_to(device):
                return False
            value = device.place(change(self._share()))
            if value.verdict is not None:
                value.verdict.require()
            self.replace(value.array, None, is_shared=True)
        return True

    def _device_for_ops(self, handle: Handle) -> Any:
        device = self.device
        if device is None or device.replicas > 1 or not self.is_current(handle):
            return None
        if not self.is_lent_to(device):
            self.borrow(handle, device)
        return device

    def _share(self) -> Buffer:
        self._is_shared, verdict = True, self._verdict
        value = Buffer(self.device, self.array, verdict if verdict and verdict.is_pending else None)
        return value if self._twin is None else value.standing_for(self._twin.view())

    def _await_writer(self) -> None:
        verdict = self._verdict
        if verdict is not None and verdict.is_pending:
            verdict.require()

    def __call__(self) -> None:
        """The host wants the cell. The device keeps its copy, in case that was only to read it."""

        def store(capsule: Any) -> None:
            if self._twin is None:
                value = np.array(download(self.array), order="C")
                bridge.store(capsule, self._dtype, 0, value)
                self._twin = value

        self._await_writer()
        device = self.device
        with device.lock:
            if self.device is device:
                _take_home(self._address, store)


_by_address: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
_registering = threading.Lock()


def resident_of(handle: Handle) -> Resident:
    """The same for all handles of a cell."""
    if handle.resident is None:
        with _registering:
            resident = _by_address.get(handle.address)
            # A dead cell's resident may linger, and its address be used again.
            if resident is None or resident._dtype is not handle.dtype:
                resident = _by_address[handle.address] = Resident(handle)
            handle.resident = resident
    return handle.resident


def borrow_all(handles: Sequence[Handle], residents: Sequence[Resident], device: Device) -> None:
    """Call it without the device's lock, as it may wait for a thread that wants that."""
    for handle, resident in zip(handles, residents, strict=True):
        if not resident.is_lent_to(device):
            resident.borrow(handle, device)


def place(handle: Handle, device_name: str) -> None:
    """Moves a new Variable to a device, if that can hold it."""
    if not contents_of(handle.dtype)[0].dtype.is_handle:
        resident_of(handle).borrow(handle, device_named(device_name))


def wait() -> None:
    """Returns when the devices have done all that they were given."""
    streams.settle()
    for array in jax.live_arrays():
        if not array.is_deleted():
            array.block_until_ready()
