"""A step as one program that runs on several devices, with XLA's collectives between them.

The replicas' arguments are sharded along their first axis. They must not be declared replicated, or
XLA may turn their sum into a product. Results are, unchecked, and each device's own is then read.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._src.backends.xla import backend, plan, streams, workers
from headrace._src.backends.xla.backend import Device
from headrace._src.backends.xla.launches import Declined, Values
from headrace._src.backends.xla.steps import OnDevice
from headrace._src.backends.xla.survey import Obstacle, Survey
from headrace._src.backends.xla.translation import Translation
from headrace._src.core.buffers import Buffer
from headrace._src.ir.nodes import Function, Op
from headrace._src.prims import replicas
from headrace._src.prims.control import Try
from headrace._src.prims.layout import Constant

_AXIS = "replicas"
_GIVEN: Any = object()  # Where a launch's values keep the step's own arguments.


class Mesh(Device):
    """The devices of all replicas. `members` are this process's."""

    def __init__(self, members: Sequence[Device]) -> None:
        self.members = members
        targets = workers.all_devices([member.target for member in members])
        self._mesh = jax.sharding.Mesh(np.array(targets), (_AXIS,))
        self.replicas = len(targets)
        super().__init__(members[0].name, members[0].target)
        self.sharding = jax.sharding.NamedSharding(self._mesh, jax.sharding.PartitionSpec())
        self._by_rows = jax.sharding.NamedSharding(self._mesh, jax.sharding.PartitionSpec(_AXIS))

    def upload(self, array: Any) -> Any:
        return self._assembled([array] * len(self.members), array.shape, self.sharding)

    def copy(self, array: Any) -> Any:
        pairs = zip(self.members, self.parts(array), strict=True)
        return self._assembled([member.copy(x) for member, x in pairs], array.shape, self.sharding)

    def joined(self, parts: Sequence[Any]) -> Any:
        """The array whose rows on each member are its own one of `parts`. A scalar is one row."""
        with backend.wide_types():
            parts = [part if part.ndim else part.reshape(1) for part in parts]
        rows, *rest = parts[0].shape
        return self._assembled(parts, (rows * self.replicas, *rest), self._by_rows)

    def _assembled(self, parts: Sequence[Any], shape: tuple[int, ...], sharding: Any) -> Any:
        with backend.wide_types():
            placed = jax.device_put(list(parts), [member.sharding for member in self.members])
            return jax.make_array_from_single_device_arrays(shape, sharding, placed)

    def parts(self, array: Any) -> list[Any]:
        found = {shard.device: shard.data for shard in array.addressable_shards}
        return [found[member.target] for member in self.members]

    def jit(self, function: Any, donates: tuple[int, ...], apart: Sequence[bool]) -> Any:
        whole = self.sharding
        given = whole, [self._by_rows if each else whole for each in apart], whole, whole, whole
        specs = jax.tree.map(lambda sharding: sharding.spec, given)
        each = jax.shard_map(
            function, mesh=self._mesh, in_specs=specs, out_specs=whole.spec, check_vma=False
        )
        return jax.jit(each, in_shardings=given, out_shardings=whole, donate_argnums=donates)

    def agreed(self, ok: Any) -> Any:
        return lax.pmin(jnp.asarray(ok, np.int32), _AXIS) > 0

    def collective(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        arrays = list(map(jnp.asarray, operands))
        if op.primitive is replicas.AllSum:
            return lax.psum(arrays, _AXIS)
        if op.primitive is replicas.AllGather:
            (x,) = arrays
            stack = lax.all_gather(x, _AXIS)
            return [stack.reshape(self.replicas * len(x), *x.shape[1:])]
        if op.primitive is replicas.FromFirst:
            return [lax.all_gather(x, _AXIS)[0] for x in arrays]
        return [lax.axis_index(_AXIS).astype(np.int64)]


@functools.cache
def _mesh_of(members: tuple[Device, ...]) -> Mesh:
    return Mesh(members)


def mesh_for(names: Sequence[str]) -> Mesh | None:
    """None if there is not a device for each. Logical CPUs are XLA's CPU devices."""
    if not names[0].startswith("CPU"):
        is_distinct = len(set(names)) == len(names)
        return _mesh_of(tuple(map(backend.device_named, names))) if is_distinct else None
    if len(backend.devices_of("XLA_CPU", at_least=len(names))) < len(names):
        return None
    return mesh_for([f"XLA_CPU:{number}" for number in range(len(names))])


class OnMesh(OnDevice):
    """`function` is one replica's step. A call has each member's arguments, then the captures.

    `in_turns` takes the same values, and runs the replicas one by one. It serves where one program
    cannot, and meets the errors.
    """

    def __init__(
        self, function: Function, mesh: Mesh, in_turns: Callable[[Sequence[Any]], list[Any]]
    ) -> None:
        self._mesh, self._in_turns = mesh, in_turns
        simplified = plan.prepared(function)
        self._parameters, self._count = simplified.parameters, function.argument_count
        ops = [op for op in simplified.ops if op.primitive is not Constant]
        survey = Survey(mesh.name, is_replicated=True)
        survey.add_step(simplified, self._count)
        if not survey.apart.isdisjoint(survey.sizes):
            raise Obstacle(ops[-1], "the size of a tensor depends on a replica's data")
        # Workers must all learn of a failure in the same step, as they meet again to repeat it.
        is_watched = mesh.replicas > len(mesh.members)
        is_watched |= any(op.primitive is Try for op in simplified.walk())
        super().__init__(ops, simplified.results, survey, is_watched, mesh)

    def _verdict(self, translation: Translation) -> Any:
        return self._mesh.agreed(translation.ok) if translation.can_fail else translation.ok

    def _needed_to_repeat(self, values: Values) -> Values:
        return dict(enumerate(values[_GIVEN]))  # type: ignore[arg-type]

    def run_on_host(self, values: Values, has_failed: bool) -> None:
        self._in_turns(list(values.values()))

    def __call__(self, given: Sequence[Any]) -> list[Any]:
        mesh, count, launcher = self._mesh, self._count, self.launcher
        shared = len(mesh.members) * count
        values = dict(zip(self._parameters[count:], given[shared:], strict=True))
        values[_GIVEN], results = given, None
        for place, parameter in enumerate(self._parameters[:count]):
            if parameter in self.survey.used:
                parts = [launcher.array_of(value) for value in given[place:shared:count]]
                values[parameter] = Buffer(mesh, mesh.joined(parts))
        with workers.exchanging(), contextlib.suppress(Declined):
            results = self.launch(values)
        if results is None:
            streams.settle()
            return self._in_turns(given)
        verdict, parts = streams.current.stream.latest, list(map(mesh.parts, results))
        return [
            Buffer(member, each[place], verdict)
            for place, member in enumerate(mesh.members)
            for each in parts
        ]


def step_on_mesh(function: Function, mesh: Mesh, in_turns: Any) -> OnMesh | str:
    """Or why one program cannot take the step."""
    try:
        return OnMesh(function, mesh, in_turns)
    except Obstacle as obstacle:
        return obstacle.described()
