"""Values across replicas: their types, and how they combine."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import nests, trees
from headrace._src.core.sites import explained
from headrace._src.core.specs import MakeTensor, TypeSpec, type_spec_from_value
from headrace._src.distribute import scope
from headrace._src.ops.reductions import reduce_mean, reduce_sum
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


class ReduceOp(enum.Enum):
    """How the values of replicas combine."""

    SUM = "SUM"
    MEAN = "MEAN"


def as_reduce_op(given: ReduceOp | str) -> ReduceOp:
    return ReduceOp(given.upper() if isinstance(given, str) else given)


class DistributedValues:
    """The type of a value that each of several replicas has. With one replica, values are plain."""

    values: Any


class PerReplica(DistributedValues, trees.Composite):
    """A value for each replica of this process. `strategy.run` hands each replica its own."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = tuple(values)

    @property
    def values(self) -> tuple[Any, ...]:
        return self._values

    @staticmethod
    def part(value: Any, place: int) -> Any:
        return value.values[place] if isinstance(value, PerReplica) else value

    def own_part(self, group: Any) -> Any:
        """That of the replica which is running or being traced."""
        if current.trace is None:
            return self._values[group.number - group.first_number]
        return convert(list(self._values))[group.own_number() - group.first_number]

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        if not scope.here.in_step:
            raise ValueError(
                explained(
                    "This value has a part for each replica, so it is no tensor outside a step.",
                    "Pass it to `strategy.run`, `strategy.reduce` or `strategy.gather`.",
                )
            )
        return self.own_part(scope.here.strategy._group)

    @property
    def _type_spec(self) -> PerReplicaSpec:
        return PerReplicaSpec(*map(type_spec_from_value, self._values))

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return None, self._values

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> PerReplica:
        return PerReplica(parts)

    def __repr__(self) -> str:
        lines = ",\n".join(f"  {place}: {value!r}" for place, value in enumerate(self.values))
        return f"PerReplica:{{\n{lines}\n}}"


class Own(PerReplica):
    """What a `merge_call` is given. Each replica runs that, and holds only its own part."""

    def __init__(self, value: Any) -> None:
        super().__init__([value])

    @property
    def values(self) -> tuple[Any, ...]:
        group = scope.here.strategy._group
        stack = group.stack(convert(self._values[0]))
        return tuple(stack[group.first_number + place] for place in range(group.local_count))

    def own_part(self, group: Any) -> Any:
        return self._values[0]

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Own:
        return Own(*parts)


class PerReplicaSpec(TypeSpec):
    """Describes a `PerReplica`."""

    def __init__(self, *value_specs: TypeSpec) -> None:
        self._value_specs = value_specs

    def _serialize(self) -> tuple[Any, ...]:
        return self._value_specs

    def _to_value(self, make_tensor: MakeTensor) -> PerReplica:
        return PerReplica(spec._to_value(make_tensor) for spec in self._value_specs)


def leaves_of(structure: Any) -> tuple[list[Any], trees.Tree]:
    return trees.flatten(structure, composites=False)


def regrouped(structures: Sequence[Any]) -> Any:
    """From a structure for each replica, to one with a `PerReplica` wherever they differ."""
    flat, layouts = zip(*map(leaves_of, structures), strict=True)
    if len(set(layouts)) > 1:
        raise ValueError(explained(f"The replicas' values must be nested alike, not as {layouts}."))

    def joined(parts: tuple[Any, ...]) -> Any:
        is_value = len(parts) > 1 and isinstance(parts[0], Tensor)
        return PerReplica(parts) if is_value or any(x is not parts[0] for x in parts) else parts[0]

    return layouts[0].build(map(joined, zip(*flat, strict=True)))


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


class CommunicationImplementation(enum.Enum):
    """How workers are asked to exchange values. XLA chooses: NCCL for GPUs, and Gloo for CPUs."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


class CommunicationOptions(NamedTuple):
    """Hints for the exchanges between workers. They cannot change a result."""

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO


class ReductionToOneDevice(CrossDeviceOps):
    """Asks for values to be combined on one device."""

    def __init__(self, reduce_to_device: str | None = None, accumulation_fn: Any = None) -> None:
        if accumulation_fn is not None:
            raise NotImplementedError("Replicas' values are summed. Leave `accumulation_fn` out.")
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
    kind = as_reduce_op(reduce_op)
    if axis is not None:
        along = reduce_sum if kind is ReduceOp.SUM else reduce_mean
        return nests.map_structure(lambda x: along(x, axis), value)
    return nests.map_structure(_fixed, value)


def _fixed(value: Any) -> Any:
    """A Variable is read now, so that a later assignment does not change the result."""
    return convert(value) if isinstance(value, Variable) else value
