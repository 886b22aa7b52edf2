"""Cells as Python sees them, whether they live in Python or in a native block."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir.types import BOX, VARIABLE, contents_of, role_of

NO_VALUE = "This Variable, dataset or iterator was never given a value."


class Handle:
    """An element of a handle dtype.

    Cells start as a list of arrays, so eager programs need no LLVM. They move into a native block,
    for good, when compiled code first sees them.
    """

    __slots__ = ("__weakref__", "_capsule", "_lock", "_values", "dtype", "resident", "table")

    def __init__(self, dtype: DType, values: list[np.ndarray] | None, capsule: Any = None) -> None:
        self.dtype = dtype
        self._values = values
        self._capsule = capsule
        self._lock = threading.RLock()
        self.table: Any = None  # Remembers that of a dataset or an iterator.
        self.resident: Any = None  # A device's side of a Variable: see `xla/residence.py`.

    def seen_as(self, dtype: DType) -> Handle:
        """The same cells, where compiled code knew them only as a dataset or an iterator."""
        return self if self._values is not None else Handle(dtype, None, self._capsule)

    @property
    def native(self) -> Any:
        """The capsule that owns the native block."""
        if self._capsule is None:
            with self._lock:
                if self._values is not None:
                    self._capsule = _bridge().pack(self.dtype, self._values)
                    self._values = None
        return self._capsule

    @property
    def address(self) -> int:
        """That of the native block, and so the same for all handles of these cells."""
        return _bridge().block_in(self.native)

    @property
    def identity(self) -> int:
        """Equal for all handles of these cells, without moving them into a native block."""
        return id(self) if self._values is not None else self.address

    @property
    def holds_only_data(self) -> bool:
        """Whether it is the cells of a Variable or a lookup table: numbers and strings."""
        contents = contents_of(self.dtype)
        is_record = role_of(self.dtype) in (VARIABLE, BOX)
        return is_record and not any(role_of(field.dtype) for field in contents)

    def fields(self) -> list[np.ndarray]:
        """The values of all the cells at one moment."""
        places = range(len(contents_of(self.dtype)))
        return self.atomically(lambda: [self.load(place) for place in places])

    def __reduce__(self) -> Any:
        if not self.holds_only_data:
            raise TypeError(
                f"Cannot pickle or copy a running {role_of(self.dtype)}. Pickle the dataset, and "
                "carry an iterator's position over with `get_state` and `set_state`."
            )
        return Handle, (self.dtype, self.fields())

    def load(self, field: int) -> np.ndarray:
        values = self._values
        if values is not None:
            return values[field].view()  # A new object, as tapes tell values apart by identity.
        return _bridge().load(self._capsule, self.dtype, field)

    def store(self, field: int, value: np.ndarray) -> None:
        if self._values is not None:
            with self._lock:
                if self._values is not None:
                    self._values[field] = value
                    return
        _bridge().store(self._capsule, self.dtype, field, value)

    def overwrite(self, field: int, change: Any) -> bool:
        """Lets `change(array)` update a field in place if it lives in Python. Gives its verdict."""
        with self._lock:
            values = self._values
            if values is None:
                return False
            # The two references are the list's and the argument's. Each loaded view holds one more.
            if values[field].base is not None or sys.getrefcount(values[field]) > 2:
                values[field] = values[field].copy()
            return change(values[field])

    def atomically(self, action: Any, *arguments: Any) -> Any:
        """Runs `action` while no other thread, eager or compiled, can use these cells."""
        if self._values is not None:
            with self._lock:
                if self._values is not None:
                    return action(*arguments)
        return _bridge().locked(self._capsule, action, arguments)

    def __repr__(self) -> str:
        return f"<{self.dtype.name}>"


def require_live(handle: Any) -> Any:
    if handle is None:
        raise FailedPreconditionError(NO_VALUE)
    return handle


def _bridge() -> Any:
    from headrace._src.runtime import bridge

    return bridge
