"""Values across replicas: their types, and how they combine."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from headrace._src.core import nests
from headrace._src.ops.reductions import reduce_mean, reduce_sum
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable


class ReduceOp(enum.Enum):
    """How the values of replicas combine."""

    SUM = "SUM"
    MEAN = "MEAN"


class DistributedValues:
    """The type of a value that differs between replicas. With one replica, values are plain."""


class DistributedDataset:
    """The type of a dataset that feeds several replicas. With one, it stays a `Dataset`."""


class DistributedIterator:
    """The type of an iterator over a `DistributedDataset`."""


class ValueContext(NamedTuple):
    """Tells a function which replica it is making a value for."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class InputContext(NamedTuple):
    """Tells a function which part of the input its dataset is for."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """Each replica's share of a batch, which must divide evenly."""
        share, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"The `global_batch_size` {global_batch_size} is not divisible by "
                f"`num_replicas_in_sync` {self.num_replicas_in_sync}."
            )
        return share


class CrossDeviceOps:
    """A choice of how devices exchange values. It cannot change a result."""


class ReductionToOneDevice(CrossDeviceOps):
    """Asks for values to be combined on one device."""

    def __init__(self, reduce_to_device: str | None = None) -> None:
        self.reduce_to_device = reduce_to_device


class NcclAllReduce(CrossDeviceOps):
    """Asks for values to be exchanged by NCCL."""

    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ValueError(f"`num_packs` must not be negative, and is {num_packs}.")


class HierarchicalCopyAllReduce(NcclAllReduce):
    """Asks for values to be exchanged along a tree of devices."""


def reduced(reduce_op: ReduceOp | str, value: Any, axis: int | None = None) -> Any:
    """One replica's `value` combined over all replicas, and along `axis` if there is one."""
    kind = ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)
    if axis is not None:
        along = reduce_sum if kind is ReduceOp.SUM else reduce_mean
        return nests.map_structure(lambda x: along(x, axis), value)
    return nests.map_structure(_fixed, value)


def _fixed(value: Any) -> Any:
    """A Variable is read now, so that a later assignment does not change the result."""
    return convert(value) if isinstance(value, Variable) else value
