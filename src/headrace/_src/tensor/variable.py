"""The Variable: a tensor's worth of mutable state."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from headrace._src.core import delayed_restores, devices, dtypes, services, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.names import scoped
from headrace._src.core.sites import public
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.slicing import UpdateSlice
from headrace._src.tensor import shaping, subscripts, variable_creators, variable_subclasses
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Reference, Tensor, TensorLike, shown
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.scatters import Scatters
from headrace._src.tensor.trace import Trace, current, suspended
from headrace._src.tensor.variable_attributes import (
    Labels,
    VariableAggregation,
    VariableSynchronization,
)
from headrace._src.tensor.variable_creation import cell_for

_serials = itertools.count(1)
_LARGE = 1 << 16  # With so many elements, a new Variable goes to the default accelerator.


class Variable(Scatters, Composite):
    """A value that can be assigned, eagerly and in compiled code, in program order.

    `initial_value` is a tensor, or a function that gives one. Its shape is fixed, unless `shape`
    leaves dimensions, or the rank, open.
    """

    _is_atom = True  # `tf.nest` never looks inside.
    _labels = Labels()
    _serial = 0  # Later Variables have higher ones.
    # While tracing, an argument is seen through a stand-in, so that one trace serves every Variable
    # of its type. If Python asks which Variable it is, the trace is kept for that one alone.
    _origin: Variable | None = None
    _identity_was_used = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable or not variable_creators.this_thread.creators:
            return object.__new__(cls)
        made = variable_creators.through_creators(cls, args, kwargs)
        if isinstance(made, Variable):
            vars(made)["_is_made"] = True  # Python is about to call its `__init__` again.
        return made

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        variable_subclasses.adapt(cls)

    @public
    def __init__(
        self,
        initial_value: TensorLike = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: Any = None,
        import_scope: None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if vars(self).pop("_is_made", False):
            return
        if initial_value is None or variable_def is not None:
            raise ValueError("`tf.Variable` needs an `initial_value`.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"`constraint` must be None or a callable, not {constraint!r}.")
        dtype = None if dtype is None else dtypes.as_dtype(dtype)
        initial = convert(initial_value() if callable(initial_value) else initial_value, dtype)
        type_ = initial._type if shape is None else initial._type.with_shape(shapes.as_shape(shape))
        self._handle = cell_for(self, shaping.fit(initial, type_), type_)
        if current.trace is None and (devices.open_blocks or initial._value.size >= _LARGE):
            if device := devices.for_large_work():
                services.accelerators().place(self._handle._concrete("a Variable").item(), device)
        is_per_replica = synchronization is VariableSynchronization.ON_READ
        self._trainable = not is_per_replica if trainable is None else bool(trainable)
        label = f"{scoped(name or 'Variable')}:0"
        self._labels = Labels(label, constraint, synchronization, aggregation)
        self._serial = next(_serials)
        if delayed_restores.has_watchers():  # Its uses will then come to `__getattr__`.
            self._unused_handle = vars(self).pop("_handle")

    @property
    def trainable(self) -> bool:
        """Whether a tape watches it when it is read."""
        return self._trainable

    @property
    def name(self) -> str:
        """The label that it was made with, or a default one."""
        return self._original()._labels.name

    @property
    def device(self) -> str:
        """Where its value is now."""
        held = self._handle._value
        resident: Any = held.item().resident if type(held) is np.ndarray else None
        is_away = resident is not None and resident.is_current(held.item())
        return devices.full_name(resident.device.name if is_away else devices.HOST)

    @property
    def constraint(self) -> Callable[[Tensor], Tensor] | None:
        """What optimizers apply to the value after each update."""
        return self._original()._labels.constraint

    @property
    def synchronization(self) -> Any:
        """When the copies that a strategy's replicas have of it are combined."""
        return self._original()._labels.synchronization

    @property
    def aggregation(self) -> Any:
        """How the copies that a strategy's replicas have of it are combined."""
        return self._original()._labels.aggregation

    def ref(self) -> Reference:
        """A hashable stand-in, for use as a key."""
        return Reference(self._original())

    @property
    def _unique_id(self) -> object:
        """What Keras's optimizers know it by. A copy of both together still belongs together."""
        return vars(self._original()).setdefault("_token", object())

    def set_shape(self, shape: Any) -> None:
        """Checks that `shape` fits. A Variable's own shape is fixed when it is made."""
        self.shape.assert_is_compatible_with(shape)

    def _original(self) -> Variable:
        """The Variable that the user made, which is this one unless it is a stand-in."""
        if self._origin is None:
            return self
        self._identity_was_used = True
        return self._origin._original()

    def _stand_in(self, handle: Tensor) -> Variable:
        stand_in = self._compose(self._trainable, (handle,))
        stand_in._origin = self
        handle._value.argument = self._handle._value
        return stand_in

    @property
    def _own_handle(self) -> Tensor:
        """The handle of the Variable that the user made, even if this is a stand-in."""
        return self._handle if self._origin is None else self._origin._own_handle

    def _retire(self) -> None:
        """Makes a stand-in that Python has kept past its trace another name for its origin."""
        if isinstance(self._handle._value, Value):
            self._handle._value.argument = None
        self._handle = self._own_handle

    def _number_of_replica(self) -> Tensor | None:
        """Whose copy of it this is, in a step of several replicas."""
        return None

    def _note_named(self) -> None:
        """Notes that the trace depends on which Variable this is, though it may never read it."""
        if current.trace is not None and self._origin is None:
            current.trace.named_handles[id(self._handle._value)] = self._handle._value

    def __getattr__(self, name: str) -> Any:
        if name == "_handle" and "_unused_handle" in vars(self):
            return self._awaited_handle()
        origin = self._origin
        # What `tf.raw_ops` takes as a resource. A property would stop programs setting their own.
        if name == "handle" and (origin is None or name not in vars(origin)):
            return self
        if origin is not None and not name.startswith("__") and hasattr(origin, name):
            return getattr(self._original(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _awaited_handle(self) -> Tensor:
        """The handle, once any restore that waits for this Variable has had its chance."""
        fields = vars(self)
        handle: Tensor = fields["_unused_handle"]
        if delayed_restores.has_watchers():
            delayed_restores.resume_watchers(only_grown=fields.get("_has_been_used", False))
            fields["_has_been_used"] = True
        if not delayed_restores.has_watchers():  # None is left, or it is being restored.
            fields["_handle"] = handle
            fields.pop("_unused_handle", None)
        return handle

    def _is_staged_in(self, trace: Trace) -> bool:
        handle = self._handle._value
        return isinstance(handle, Value) and not (trace.parent and trace.parent.can_see(handle))

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._trainable, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Self:
        variable = object.__new__(cls)
        variable._handle, variable._trainable = parts[0], static
        return variable

    @property
    def _type(self) -> TensorType:
        return self._handle._dtype.contents[0]  # type: ignore[attr-defined]

    @property
    def dtype(self) -> dtypes.DType:
        """The dtype of the elements."""
        return self._handle._dtype.contents[0].dtype  # type: ignore[attr-defined]

    @property
    def _cell(self) -> Any:
        """The Handle, if it may be used directly: eagerly, and unseen by any tape."""
        held = self._handle._value
        if current.trace is None and not current.recorders and type(held) is np.ndarray:
            return held[()]
        return None

    def _note_read(self) -> None:
        if current.trace is not None:
            current.trace.variables[id(self)] = self
        for recorder in current.recorders:
            recorder.saw_variable(self)

    def _as_tensor(self) -> Tensor:
        cell = self._cell
        if cell is not None:
            value = cell.load(0) if cell.resident is None else cell.resident.read(cell)
            return Tensor(value, cell.dtype.contents[0].dtype)
        self._note_read()
        held = self._handle._value
        cell = held.item() if current.trace is None and type(held) is np.ndarray else None
        if cell is not None and cell.resident is not None:
            result = Tensor(cell.resident.read(cell), self.dtype)
            for recorder in current.recorders:
                recorder.record(Read, [self._handle], [result], {"field": 0})
            return result
        return bind(Read, self._handle, field=0)

    @public
    def read_value(self) -> Tensor:
        """The value at this point of the program."""
        return self._as_tensor()

    value = read_value

    def _update(self, change: Callable[[Tensor], Tensor]) -> Self:
        """Replaces the value by `change(value)`, with no other thread's write in between."""
        if current.trace is not None:
            self._write(change(bind(Read, self._handle, field=0)))
        elif current.recorders:
            with suspended():
                self._update(change)
        else:
            cell: Any = self._handle._concrete("a Variable")[()]

            def changed(value: Any) -> Tensor:
                return self._fitting(change(Tensor(value, self.dtype)))

            if cell.resident is None or not cell.resident.update(
                cell, lambda value: changed(value)._stored("an eager value")
            ):
                cell.atomically(
                    lambda: cell.store(0, changed(cell.load(0))._concrete("an eager value"))
                )
        return self

    def _update_in_place(self, change: Callable[[np.ndarray], bool]) -> bool:
        """Lets `change` overwrite the array, if nothing else can see it. Says whether it did."""
        cell = self._cell
        return cell is not None and cell.overwrite(0, change)

    def _fitting(self, value: Tensor) -> Tensor:
        shape, found = self._type.shape, value._value.shape
        if found != shape and not shapes.are_compatible(shape, found):
            raise ShapeError(
                f"Cannot assign a value of shape {value.shape} to a Variable of shape {self.shape}."
            )
        return value

    def _write(self, value: Tensor) -> None:
        cell, held = self._cell, value._value
        if held.shape != self._type.shape:
            self._fitting(value)
        if cell is not None and cell.resident is None:
            cell.store(0, held if type(held) is np.ndarray else value._concrete("an eager value"))
        elif current.trace is None:
            self._update(lambda _: value)
        else:
            bind(Write, self._handle, shaping.fit(value, self._type), field=0)

    @public
    def assign(
        self,
        value: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replaces the value. Returns the Variable, or None if not `read_value`."""
        self._write(convert(value, self.dtype))
        return self if read_value else None

    @public
    def assign_add(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Adds `delta`, of the same shape, atomically. Returns the Variable, as `assign` does."""
        delta = convert(delta, self.dtype)
        self._update(lambda value: value + _shaped_like(value, delta))
        return self if read_value else None

    @public
    def assign_sub(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Subtracts `delta`, of the same shape, atomically. Returns the Variable."""
        delta = convert(delta, self.dtype)
        self._update(lambda value: value - _shaped_like(value, delta))
        return self if read_value else None

    @public
    def __getitem__(self, key: Any) -> Tensor:
        part = subscripts.get_item(self._as_tensor(), key)
        held = part._value
        if self._cell is not None and held.base is not None:
            held = held.copy()  # A view would stop the Variable from being updated in place.
        return VariableSlice(held, part._dtype, self, key)

    @public
    def __setitem__(self, key: Any, value: TensorLike) -> None:
        update = convert(value, self.dtype)

        def in_place(array: np.ndarray) -> bool:
            view = subscripts.plain_view(array, key)
            if view is None or update._value.shape not in ((), view.shape):
                return False
            view[...] = update._concrete("an eager value")
            return True

        if self._update_in_place(in_place):
            return
        if self._is_costly_to_copy() and subscripts.as_mask(key) is None:
            block = subscripts.locate(list(self._type.dims), key)
            part = shaping.reshape(shaping.broadcast(update, block.seen_as), block.sizes)
            # As operands, so that one program serves every place.
            where = map(shaping.dim_tensor, [*block.starts, *block.steps])
            unknown = (None,) * len(block.starts)
            self._update_natively(UpdateSlice, part, *where, starts=unknown, steps=unknown)
        else:
            self._update(lambda whole: subscripts.with_item(whole, key, update))

    def _refuse_augmented_assignment(self, other: Any) -> Any:
        raise RuntimeError(
            "`variable += value` and its like would leave the Variable unchanged. Write "
            "`variable.assign_add(value)` to change it, or `x = variable + value` for a tensor."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_augmented_assignment

    def __reduce__(self) -> Any:
        # By its cell, so that it stays the one that a dataset in the same pickle has captured.
        cell = self._handle._concrete("a pickle")
        state = {k: v for k, v in vars(self).items() if k not in ("_handle", "_origin")}
        return _revive, (type(self), cell, self._handle._dtype), state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        if current.trace is None:
            twin._handle = copy.deepcopy(self._handle, memo)
        else:
            twin._handle = cell_for(twin, self._as_tensor(), self._type)
        for name, attribute in vars(self._original()).items():
            if name != "_handle":
                setattr(twin, name, copy.deepcopy(attribute, memo))
        return twin

    def __repr__(self) -> str:
        facts = f"{self.name!r} shape={self.shape} dtype={self.dtype.name}"
        if current.trace is not None or isinstance(self._handle._value, Value):
            return f"<tf.Variable {facts}>"
        return f"<tf.Variable {facts}, numpy={shown(self._concrete('text'), repr)}>"


def _revive(cls: type[Variable], cell: np.ndarray, dtype: dtypes.DType) -> Variable:
    return cls._compose(True, (Tensor(cell, dtype),))


def _shaped_like(value: Tensor, delta: Tensor) -> Tensor:
    """`delta`, which must not need broadcasting."""
    shape, found = value._value.shape, delta._value.shape
    if shape == found and shapes.is_static(shape):
        return delta
    problem = "Cannot update a Variable of shape {} by a tensor of shape {}: they must be equal."
    if not shapes.are_compatible(shape, found):
        raise ShapeError(problem.format(shapes.describe(shape), shapes.describe(found)))
    if shape is None:
        return delta
    delta = shaping.fit(delta, value._type)
    if None in shape:
        own, other = (convert(shaping.dims_of(x), dtypes.int64) for x in (value, delta))
        check(own == other, problem, own, other)
    return delta


class VariableSlice(Tensor):
    """`variable[key]`: a tensor, through which that part of the Variable can be assigned."""

    __slots__ = ("_key", "_variable")

    def __init__(self, value: Any, dtype: dtypes.DType, variable: Any = None, key: Any = None):
        super().__init__(value, dtype)
        self._variable, self._key = variable, key

    def _as_tensor(self) -> Tensor:
        return Tensor(self._value, self._dtype)

    __copy__ = _as_tensor

    @public
    def assign(self, value: TensorLike, name: str | None = None) -> Variable:
        """Writes `value` into this part of the Variable, and returns the Variable."""
        self._variable[self._key] = value
        return self._variable
