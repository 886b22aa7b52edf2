"""State that a checkpoint keeps for a Python object."""

from __future__ import annotations

import abc


class PythonState(abc.ABC):
    """Subclass it, and a checkpoint stores the string that `serialize` gives."""

    @abc.abstractmethod
    def serialize(self) -> str | bytes:
        """The object's state."""

    @abc.abstractmethod
    def deserialize(self, string_value: str) -> None:
        """Takes back what `serialize` once gave."""
