"""What a Variable keeps beside its value, for others to read."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.tensor.box import Tensor


class VariableSynchronization(enum.Enum):
    """When the replicas' copies of a Variable are combined. ON_READ also makes it not trainable."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the replicas' updates or copies of a Variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


class Labels(NamedTuple):
    name: str = "Variable:0"
    constraint: Callable[[Tensor], Tensor] | None = None
    synchronization: Any = VariableSynchronization.AUTO
    aggregation: Any = VariableAggregation.NONE
