"""`strategy.run` while tracing: the step is traced once, and becomes one op for all replicas."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import devices, dtypes, services, shapes
from headrace._src.core.sites import Site, user_site, warn
from headrace._src.data.engine.structure import Structure, common_structure, normalized
from headrace._src.distribute.group import Group
from headrace._src.distribute.values import PerReplica, leaves_of, regrouped
from headrace._src.distribute.variables import read, write
from headrace._src.function.arguments import Arguments, abstract_tensor
from headrace._src.function.placement import PlacedProgram
from headrace._src.function.tracing import Traced, record, record_with_variables
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.passes.variance import Variance
from headrace._src.prims.cells import Write
from headrace._src.prims.replicas import RunReplicas
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import random_keys
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import Trace

_MANY_UNEVEN = 8  # Steps. If they outnumber the even ones, they are not only short last batches.


def stream_offset(number: Tensor) -> Tensor:
    """How far along the global random stream a replica draws, so that no two draw alike."""
    stride = np.array((random_keys.STRIDE << 40) & random_keys.MASK, np.uint64)
    return cast(number, dtypes.uint64) * convert(stride)


def run(group: Group, call: Callable[[Any], Any], arguments: Any, name: str) -> Any:
    """`call(arguments)` is one replica's step."""
    leaves, tree = leaves_of(arguments)
    # Where there are other workers, each may have passed a tensor of its own.
    kinds = (PerReplica, Tensor) if group.workers.count > 1 else PerReplica
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, kinds)]
    parts = [
        tuple(normalized(PerReplica.part(leaves[at], replica)) for at in places)
        for replica in range(group.local_count)
    ]
    structure = common_structure([Structure.of(part) for part in parts])

    def body(*tensors: Tensor) -> Any:
        own = dict(zip(places, structure.build(tensors), strict=True))
        return call(tree.build(own.get(place, leaf) for place, leaf in enumerate(leaves)))

    step = _traced(group, body, structure.types, name)
    # So may a captured one be, which is then an argument too. Sizes must agree in any case.
    own = [x for x in step.captures if group.workers.count > 1 and _may_be_data(x._type)]
    types = (*structure.types, *(x._type for x in own))
    whole = _traced(group, _with_copies(group, step, own), types, name)
    types = whole.function.result_types
    outputs = bind(
        RunReplicas,
        *(tensor for part in parts for tensor in (*structure.flatten(part), *own)),
        *whole.captures,
        step=Opaque(_Step(group, whole)),
        types=types * group.local_count,
    )
    starts = [replica * len(types) for replica in range(group.local_count)]
    return regrouped([step.results.build(outputs[at : at + len(types)]) for at in starts])


def _may_be_data(type_: TensorType) -> bool:
    return not type_.dtype.is_handle and not (type_.dtype.is_integer and type_.shape == ())


def _traced(group: Group, body: Any, types: Sequence[TensorType], name: str) -> Traced:
    arguments = Arguments([abstract_tensor(*type_) for type_ in types])

    def new_trace() -> Trace:
        trace = Trace(name, types)
        trace.replicas = group
        return trace

    steady, first = record_with_variables(new_trace, lambda t: record(t, body, arguments, False))
    # A step that makes Variables has its caller traced again, for the calls after the first.
    traced = first or steady
    traced.note_use()
    return traced


def _cells(traced: Traced) -> dict[Any, Handle]:
    """The cell behind each parameter that is a captured Variable."""
    pairs = zip(traced.function.parameters[traced.function.argument_count :], traced.captures)  # noqa: B905
    held = {value: x._value for value, x in pairs if x._dtype.is_handle and x._type.shape == ()}
    arrays = {value: x if type(x) is np.ndarray else x.concrete for value, x in held.items()}
    return {v: x.item() for v, x in arrays.items() if x is not None and isinstance(x[()], Handle)}


def _with_copies(group: Group, step: Traced, own: Sequence[Tensor]) -> Callable[..., Any]:
    """The step, after each replica takes its own copies and before they are brought together.

    It takes the step's arguments, and then those of its captures that are its `own`.
    """
    function, cells, stream = step.function, _cells(step), random_keys.global_position()
    mirrored = {value: group.copies[cell] for value, cell in cells.items() if cell in group.copies}
    streams = [value for value, cell in cells.items() if cell is stream._value.item()]
    apart = [value for value, copies in mirrored.items() if copies.rows is not None]
    arguments = function.parameters[: function.argument_count]
    found = Variance(function, [*arguments, *apart, *streams], are_even=False)
    varying = {value: copies for value, copies in mirrored.items() if value in found.varying}
    for copies in varying.values():
        if copies.can_differ:
            copies.make_rows()

    def whole(*tensors: Tensor) -> tuple[Tensor, ...]:
        number = group.own_number()
        before = {value: read(copies.handle) for value, copies in varying.items()}
        for copies in varying.values():
            if copies.can_differ:
                write(copies.handle, copies.of_all()[number])
        if streams:
            write(stream, read(stream) + stream_offset(number))
        given = dict(zip(map(id, own), tensors[len(arguments) :], strict=True))
        captures = [given.get(id(capture), capture) for capture in step.captures]
        outputs = step.replay(tensors[: len(arguments)], captures)
        if streams:
            write(stream, read(stream) - stream_offset(number))
        for value, copies in varying.items():
            if value not in found.written:
                write(copies.handle, before[value])
            elif copies.can_differ:
                copies.keep(group.stack(read(copies.handle)))
            else:
                write(copies.handle, *group.first([read(copies.handle)]))
        return tuple(outputs)

    return whole


class _Step:
    """What `RunReplicas` calls, with each replica's arguments and then the captures."""

    def __init__(self, group: Group, traced: Traced) -> None:
        self._group, self._function, self._site = group, traced.function, user_site()
        parameters, count = self._function.parameters, self._function.argument_count
        rows = {x.rows._value.item() for x in list(group.copies.values()) if x.rows is not None}
        # Each replica has a copy of these cells. Any other is shared, and changed by each in turn.
        self._private = {
            value
            for value, cell in _cells(traced).items()
            if cell in group.copies or cell in rows or random_keys.is_stream(object_scalar(cell))
        }
        self._is_open = not all(shapes.is_static(value.shape) for value in parameters[:count])
        self._program = PlacedProgram(self._function)
        self._uneven_calls = 0

    @functools.cached_property
    def _on_mesh(self) -> Any:
        """The step as one program for all devices, or why it is none."""
        function, mesh = self._function, self._group.mesh
        if mesh is None:
            return "XLA does not have a device for each"
        arguments = function.parameters[: function.argument_count]
        variance = Variance(function, arguments, are_even=True)
        writes = (op for op in function.walk() if op.primitive is Write and not op.operands[0].op)
        shared = (op for op in writes if op.operands[0] not in self._private)
        if op := next(shared, None):
            found = f"it changes a Variable from outside the strategy's scope{_at(op.site)}"
        elif op := variance.optional_exchange:
            found = f"they may not all come to an exchange{_at(op.site)}"
        else:
            found = services.accelerators().step_on_mesh(function, mesh, self._in_turns)
        if isinstance(found, str) and mesh.platform != "cpu":
            self._warn_of_turns(found)
        return found

    def _warn_of_turns(self, reason: str) -> None:
        text = f"The replicas of this step take turns, which is slow, because of this: {reason}"
        warn(text, site=self._site, kind=RuntimeWarning)

    def __call__(self, given: Sequence[Any]) -> list[Any]:
        if isinstance(self._on_mesh, str):
            return self._in_turns(given)
        if self._are_even(given):
            return self._on_mesh(given)
        self._uneven_calls += 1
        is_usual = self._uneven_calls == _MANY_UNEVEN > self._on_mesh.launcher.count
        if is_usual and self._group.mesh.platform != "cpu":
            self._warn_of_turns("their batches differ in size. Use a multiple of their number.")
        return self._in_turns(given)

    def _are_even(self, given: Sequence[Any]) -> bool:
        """Whether all replicas' arguments have the same shapes, as one program needs."""
        count, group = self._function.argument_count, self._group
        if not self._is_open and (group.workers.count == 1 or not count):
            return True
        offers = [
            [np.array([dim for x in given[at : at + count] for dim in x.shape], np.int64)]
            for at in range(0, count * group.local_count, count)
        ]
        return len({dims.tobytes() for (dims,) in group.workers.share(offers, "shapes")}) == 1

    def _in_turns(self, given: Sequence[Any]) -> list[Any]:
        group, count = self._group, self._function.argument_count
        captures = dict(
            zip(self._function.parameters[count:], given[count * group.local_count :], strict=True)
        )
        cells = {value: captures[value].item() for value in self._private}
        before = {value: cell.load(0) for value, cell in cells.items()}

        def take_step(place: int) -> Any:
            own = {value: Handle(cell.dtype, [before[value]]) for value, cell in cells.items()}
            others = captures | {value: object_scalar(cell) for value, cell in own.items()}
            with devices.device(group.devices[place]), _waiting():
                arguments = given[place * count : (place + 1) * count]
                return self._program.run([*arguments, *others.values()]), own

        outcomes = group.in_turns(take_step)
        for value, cell in outcomes[0][1].items():  # Only now, so that a failure changes nothing.
            cells[value].store(0, cell.load(0))
        return [output for outputs, _ in outcomes for output in outputs]

    @property
    def device(self) -> str:
        """Where the first replica's results are left, if that is not the host."""
        return self._group.mesh.name if self._group.mesh else ""

    def describe(self) -> list[str]:
        """For `explain`."""
        group, step = self._group, self._on_mesh
        head = f"{group.count} replicas on {', '.join(group.devices)}"
        head += f" of {group.workers.count} workers" * (group.workers.count > 1)
        if isinstance(step, str):
            return [f"{head} take turns{_at(self._site)}", f"  because of this: {step}"]
        return [
            f"{head}: {len(step.ops)} ops in one launch{_at(self._site)}",
            f"  so far: {step.launcher.count} launches, and {self._uneven_calls} steps in turns "
            "as the replicas' shapes differed",
            *(f"  has been left to the host, as {reason}" for reason in step.launcher.refusals),
        ]


@contextlib.contextmanager
def _waiting() -> Any:
    """A replica's thread ends with its step, so no failure may be left to be found later."""
    yield
    if services.accelerators.loaded is not None:
        services.accelerators().settle()


def _at(site: Site) -> str:
    return f" at {site.quote().strip()}" if site.line else ""
