"""Strategies with several replicas, which take each step together."""

from __future__ import annotations

import collections
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.core import devices, dtypes, services, trees
from headrace._src.core.device_facts import DeviceSpec
from headrace._src.core.sites import explained
from headrace._src.distribute import datasets, eager_steps, scope, staged_steps, variables
from headrace._src.distribute.cluster import ClusterResolver, TFConfigClusterResolver
from headrace._src.distribute.group import Group, Party, Workers
from headrace._src.distribute.strategy import Keywords, Strategy, call, within, xla_device
from headrace._src.distribute.values import (
    CrossDeviceOps,
    DistributedValues,
    InputContext,
    Own,
    PerReplica,
    ReduceOp,
    ValueContext,
    as_reduce_op,
    leaves_of,
    regrouped,
)
from headrace._src.function.decorator import BoundFunction, Function
from headrace._src.function.modes import settings
from headrace._src.ops.reductions import reduce_sum
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


class Replicas:
    """What a `Strategy` asks of its replicas, if it has several. See `strategy.OneReplica`."""

    def __init__(self, strategy: Strategy, group: Group) -> None:
        self._strategy, self._group = strategy, group
        self.count, self.devices = group.count, group.devices
        self.creators = (functools.partial(variables.create, group),)
        self._compiled: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()

    def own_number(self) -> Tensor:
        return cast(self._group.own_number(), dtypes.int32)

    def run(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
        strategy, arguments = self._strategy, (tuple(args), dict(kwargs or {}))
        if self._group.is_stepping:
            if scope.here.in_replica:
                raise RuntimeError(explained("`strategy.run` cannot be called inside a step."))
            with within(strategy, in_replica=True):  # From a `merge_call`.
                return _owned(call(fn, *self._unwrapped(arguments)))

        def take_step(own: Any) -> Any:
            with within(strategy, in_replica=True), scope.changed(in_step=True):
                return call(fn, *own)

        if current.trace is not None:
            return staged_steps.run(
                self._group, take_step, arguments, getattr(fn, "__name__", "step")
            )
        if isinstance(fn, Function | BoundFunction) and not settings.run_eagerly:
            function = fn._function if isinstance(fn, BoundFunction) else fn
            return self._compiled_run(function)(*arguments)
        return eager_steps.run(self._group, take_step, arguments)

    def _compiled_run(self, function: Function) -> Function:
        if function not in self._compiled:
            known: Any = weakref.ref(function)
            self._compiled[function] = Function(
                lambda args, kwargs: self.run(known(), args, kwargs), autograph=False
            )
        return self._compiled[function]

    def _unwrapped(self, values: Any) -> Any:
        """In a step, this replica's part of each distributed value."""
        leaves, tree = leaves_of(values)
        return tree.build(
            x.own_part(self._group) if isinstance(x, PerReplica) else x for x in leaves
        )

    def merge_call(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
        """Every replica runs it, and gets the same from each `reduce` in it."""
        with within(self._strategy, in_replica=False):
            own = _owned((tuple(args), dict(kwargs or {})))
            return self._unwrapped(call(fn, (self._strategy, *own[0]), own[1]))

    def update(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
        with scope.changed(is_updating=True):
            given = (tuple(args), dict(kwargs or {}))
            return call(fn, *(self._unwrapped(given) if self._group.is_stepping else given))

    def _held(self, leaf: Any) -> Sequence[Any]:
        """What this thread has of a value: in a step its own part, and else each replica's."""
        if self._group.is_stepping:
            return [self._unwrapped(leaf)]
        if isinstance(leaf, DistributedValues):
            return leaf.values
        return [leaf] * self._group.local_count

    def _parts(self, leaf: Any) -> list[Tensor]:
        return [*map(convert, self._held(leaf))]

    @property
    def _others(self) -> Party:
        """Those who have the rest of what this thread holds."""
        return self._group if self._group.is_stepping else self._group.workers

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None) -> Any:
        group, is_mean = self._group, as_reduce_op(reduce_op) is ReduceOp.MEAN
        leaves, tree = leaves_of(value)
        is_alone = group.workers.count == 1 and not group.is_stepping and axis is None
        if is_alone and not all(isinstance(leaf, DistributedValues) for leaf in leaves):
            if not is_mean:
                problem = "Only what differs between replicas, as `run` gives it, can be summed."
                raise ValueError(explained(problem))
            if len(leaves) == 1:
                return tree.build([convert(leaves[0])])
        sparse = {
            place: self._reduce_slices(parts, is_mean)
            for place, parts in enumerate(map(self._held, leaves))
            if axis is None and all(isinstance(part, IndexedSlices) for part in parts)
        }
        others = [leaf for place, leaf in enumerate(leaves) if place not in sparse]
        dense = iter(self._reduce_tensors(others, is_mean, axis))
        return tree.build(sparse[at] if at in sparse else next(dense) for at in range(len(leaves)))

    def _reduce_slices(self, parts: Sequence[IndexedSlices], is_mean: bool) -> IndexedSlices:
        """They stay apart, as on one device: an optimizer may square each before it adds them."""
        values = self._others.join(shaping.concat([part.values for part in parts], 0))
        indices = self._others.join(shaping.concat([part.indices for part in parts], 0))
        values = values / self.count if is_mean else values
        return IndexedSlices._compose(parts[0]._rows, (values, indices, parts[0].dense_shape))

    def _reduce_tensors(self, leaves: Sequence[Any], is_mean: bool, axis: int | None) -> Any:
        sums, counts = [], []
        for parts in map(self._parts, leaves):
            if axis is not None and parts[0]._type.shape != ():
                if is_mean:
                    counts.append(shaping.dim_tensor(sum(shaping.dims_of(x)[axis] for x in parts)))
                parts = [reduce_sum(part, axis) for part in parts]
            elif is_mean and axis is not None:
                counts.append(shaping.dim_tensor(len(parts)))
            sums.append(functools.reduce(lambda a, b: a + b, parts))
        totals = self._others.sum([*sums, *counts])
        sums, counts = totals[: len(sums)], totals[len(sums) :]
        if is_mean and counts:
            sums = [x / cast(count, x.dtype) for x, count in zip(sums, counts, strict=True)]
        elif is_mean:
            sums = [x / self.count for x in sums]
        return sums

    def gather(self, value: Any, axis: int) -> Any:
        group = self._group

        def gathered(leaf: Any) -> Tensor:
            if group.is_stepping:
                return group.join(self._parts(leaf)[0], axis)
            parts = self._parts(leaf) if isinstance(leaf, DistributedValues) else [convert(leaf)]
            return group.workers.join(shaping.concat(parts, axis), axis)

        leaves, tree = leaves_of(value)
        return tree.build(map(gathered, leaves))

    def local_results(self, value: Any) -> tuple[Any, ...]:
        leaves, tree = leaves_of(value)
        if not any(isinstance(leaf, DistributedValues) for leaf in leaves):
            return (value,)
        count = self._group.local_count
        columns = [x.values if isinstance(x, DistributedValues) else [x] * count for x in leaves]
        return tuple(tree.build(row) for row in zip(*columns, strict=True))

    def distribute(self, dataset: Any) -> Any:
        return datasets.split(self._group, dataset)

    def distribute_from(self, dataset_fn: Callable[[InputContext], Any]) -> Any:
        workers = self._group.workers
        return datasets.dealt(
            self._group, dataset_fn(InputContext(workers.count, workers.number, self.count))
        )

    def values_from(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        numbers = (self._group.first_number + place for place in range(self._group.local_count))
        return regrouped([value_fn(ValueContext(number, self.count)) for number in numbers])


def _owned(values: Any) -> Any:
    def is_own(x: Any) -> bool:
        return isinstance(x, Tensor | trees.Composite) and not isinstance(x, Variable | PerReplica)

    leaves, tree = leaves_of(values)
    return tree.build(Own(leaf) if is_own(leaf) else leaf for leaf in leaves)


def _device_names(given: Any) -> list[str]:
    """With none given, all visible GPUs, or else all logical CPUs."""
    given = given or devices.list_logical_devices("GPU") or devices.list_logical_devices("CPU")
    specs = [
        x if isinstance(x, DeviceSpec) else DeviceSpec.from_string(getattr(x, "name", x))
        for x in given
    ]
    asked = [f"{(spec.device_type or 'CPU').upper()}:{spec.device_index or 0}" for spec in specs]
    if repeated := [name for name, count in collections.Counter(asked).items() if count > 1]:
        raise ValueError(f"A strategy's devices must differ, and {repeated[0]} is given twice.")
    if len(asked) > 1 and asked[0].startswith("XLA_CPU"):
        services.accelerators().devices_of(
            "XLA_CPU", at_least=1 + max(x.device_index or 0 for x in specs)
        )
    logical = len(devices.list_logical_devices("CPU"))
    found = [xla_device(name) for name in asked]
    if any(found) and len({name.partition(":")[0] for name in found}) > 1:
        raise ValueError(f"A strategy's devices must be of one type, and they are {asked}.")
    if any(found):
        return found
    return [
        name if name.startswith("CPU") and int(name[4:]) < logical else devices.HOST
        for name in asked
    ]


class _Mirrored(Strategy):
    def _spread_over(self, names: list[str], workers: Workers) -> None:
        if len(names) * workers.count > 1:
            self._group = Group(names, workers)
            self._replicas = Replicas(self, self._group)
        else:
            self._replicas.creators = (variables.create_sole,)


class MirroredStrategy(_Mirrored):
    """Has a replica on each of `devices`: by default every visible GPU, or else logical CPU."""

    def __init__(
        self, devices: Sequence[Any] | None = None, cross_device_ops: CrossDeviceOps | None = None
    ) -> None:
        names = _device_names(devices)
        if devices and len(names) == 1:
            self._device = xla_device(names[0])
        self._spread_over(names, Workers())


class MultiWorkerMirroredStrategy(_Mirrored):
    """Has a replica on each device of each worker that `TF_CONFIG` names, and waits for them."""

    def __init__(
        self, cluster_resolver: ClusterResolver | None = None, communication_options: Any = None
    ) -> None:
        self._resolver = cluster_resolver or TFConfigClusterResolver()
        workers = Workers(*self._resolver.workers())
        self._spread_over(_device_names(None), workers)

    @property
    def cluster_resolver(self) -> ClusterResolver:
        """What describes the processes."""
        return self._resolver
