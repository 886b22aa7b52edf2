"""What a variable holds when it has no ordinary value, or has one only on some paths."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import Any

from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedTruth
from headrace._src.core.sites import Site, explained
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert


class Absent(enum.Enum):
    UNBOUND = enum.auto()  # Reading it is a NameError.
    NOTHING = enum.auto()  # Nothing will read it, so any value will do.


UNBOUND, NOTHING = Absent.UNBOUND, Absent.NOTHING


class Perhaps(Composite, StagedTruth):
    """`value` where the bool `present` holds. Elsewhere it is `absent`: None or UNBOUND."""

    def __init__(self, value: Any, present: Tensor, absent: Any, name: str) -> None:
        self.value, self.present, self.absent, self.name = value, present, absent, name

    def get(self, failure: Exception | None = None) -> Any:
        """The value, after a check at run time that there is one."""
        failure = failure or _failure(self.absent, self.name)
        check(self.present, lambda: type(failure)(*failure.args))
        return self.value

    def _truth(self) -> Any:
        from headrace._src.control.branches import choose, truth

        return truth(choose(self.present, lambda: truth(self.value), lambda: False))

    def _as_tensor(self) -> Tensor:
        return convert(self.get())

    @property
    def dtype(self) -> Any:
        return self.value.dtype

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return (self.absent, self.name), (self.value, self.present)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Any:
        value, present = parts
        if not isinstance(present, Tensor) or isinstance(present._value, Value):
            return cls(value, present, *static)
        if not present and static[0] is UNBOUND:
            raise _failure(*static)
        return value if present else None


class NoneUsedError(TypeError, ValueError):
    """It is a refusal where an eager run could use the None. Unlike others, it can be caught."""


def _failure(absent: Any, name: str) -> Exception:
    if absent is None:
        return NoneUsedError(
            f"{name} is None here, and is used as if it had a value.\n"
            "Test it with `is None` first, or give it a value on every path."
        )
    return UnboundLocalError(f"{name} is used here before any value was assigned to it.")


class Unusable:
    """Stands for values of different paths that have no common type. Only using it is an error."""

    def __init__(self, name: str, reason: str, site: Site) -> None:
        self.name, self.reason, self.site = name, reason, site

    def error(self) -> StagingError:
        return StagingError(
            explained(
                f"{self.name} is {self.reason}, depending on this staged branch or loop:",
                "Compiled code needs one type for it. Give it the same dtype and structure on",
                "every path (see `tf.cast`), or use it inside the branch that sets it.",
                site=self.site,
            )
        )

    def _as_tensor(self) -> Tensor:
        raise self.error()

    dtype = property(_as_tensor)
