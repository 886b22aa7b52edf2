"""Calls from compiled code back to Python: `py_function` and `numpy_function`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.callbacks import call_python, only_through_inputs
from headrace._src.core import dtypes, errors, shapes, trees
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.ir.types import TensorType
from headrace._src.pylang.closures import as_of_now
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current

_OP_ERRORS: dict[type[Exception], type[errors.OpError]] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
}


@functools.lru_cache(maxsize=256)
def _op_error_class(kind: type[Exception]) -> type[errors.OpError]:
    base = next((e for c, e in _OP_ERRORS.items() if issubclass(kind, c)), errors.UnknownError)
    members = {
        "__module__": base.__module__,
        "__init__": lambda self, message: Exception.__init__(self, message),
        "__str__": Exception.__str__,
        "__reduce__": lambda self: (base, self.args),
        "node_def": None,
        "op": None,
    }
    try:
        return (
            base if issubclass(kind, StopIteration) else type(base.__name__, (base, kind), members)
        )
    except TypeError:
        return base


def as_op_error(error: Exception) -> Exception:
    """What a callback's exception becomes: TensorFlow's class for it, and its own class too."""
    if isinstance(error, errors.OpError):
        return error
    message = f"{type(error).__name__}: {error}"
    try:
        wrapped = _op_error_class(type(error))(message)  # type: ignore[arg-type]
    except TypeError:  # Its class is particular about being made.
        wrapped = errors.UnknownError(message)
    vars(wrapped).update(vars(error))
    wrapped.__cause__ = error
    return wrapped


class _Results:
    """What `Tout` says of a callback's results."""

    def __init__(self, declared: Any) -> None:
        self.is_list = isinstance(declared, list | tuple)
        declared = [] if declared is None else declared if self.is_list else [declared]
        self.specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in declared]
        self.types, self._tree = trees.flatten(
            [spec._to_value(TensorType) for spec in self.specs],
            is_leaf=lambda leaf: isinstance(leaf, TensorType),
        )

    def checked(self, returned: Any) -> list[Any]:
        """One tensor or Composite for each spec."""
        if not self.specs:
            return []
        is_several = isinstance(returned, list | tuple) and (self.is_list or len(returned) == 1)
        values = list(returned) if is_several else [returned]
        if len(values) != len(self.specs) or any(value is None for value in values):
            count = sum(value is not None for value in values)
            raise errors.InvalidArgumentError(
                f"The function returned {count} values, and `Tout` lists {len(self.specs)}."
            )
        return [_fitted(value, spec) for value, spec in zip(values, self.specs, strict=True)]

    def tensors(self, returned: Any) -> list[Tensor]:
        leaves = trees.flatten(self.checked(returned))[0]
        return [leaf for leaf in leaves if leaf is not None]

    def from_tensors(self, tensors: Sequence[Tensor]) -> list[Any]:
        remaining = iter(tensors)
        return self._tree.build([type_ and next(remaining) for type_ in self.types])

    def finished(self, values: list[Any]) -> Any:
        return values if self.is_list else values[0] if values else None


def _fitted(value: Any, spec: TypeSpec) -> Any:
    if isinstance(spec, TensorSpec):
        value = convert(value, spec.dtype).__copy__()
        if shapes.are_compatible(value._value.shape, shapes.as_shape(spec.shape)):
            return value
    elif spec.is_compatible_with(value):
        return value
    raise errors.ShapeError(f"The function returned {value!r}, and `Tout` says {spec}.")


def _guarded(func: Callable[..., Any], *args: Any, is_mapped: bool = False) -> Any:
    try:
        return func(*args)
    except Exception as error:
        if is_mapped and isinstance(
            error, StopIteration
        ):  # It must not pass for the dataset's end.
            raise errors.InvalidArgumentError(
                "A dataset's function raised StopIteration."
            ) from error
        raise as_op_error(error) from error


def _call(func: Callable[..., Any], inp: Any, declared: Any, has_gradient: bool = True) -> Any:
    """Calls `func` on eager tensors: now, or when the compiled program gets here."""
    if not callable(func):
        raise ValueError(f"`func` must be callable, and is {func!r}.")
    if not isinstance(inp, list | tuple):
        raise TypeError(f"`inp` must be a list of tensors, not a {type(inp).__name__}.")
    results = _Results(declared)
    is_composite = [isinstance(x, trees.Composite) and not isinstance(x, Operand) for x in inp]
    inputs = [
        x if keep else convert(x).__copy__() for x, keep in zip(inp, is_composite, strict=True)
    ]
    if current.trace is None:
        with only_through_inputs():
            return results.finished(results.checked(_guarded(func, *inputs)))
    func = as_of_now(func)
    leaves, tree = trees.flatten(inputs)
    is_tensor, is_mapped = [leaf is not None for leaf in leaves], current.trace.is_repeated

    def callback(*tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        args = tree.build([next(remaining) if is_ else None for is_ in is_tensor])
        return results.tensors(_guarded(func, *args, is_mapped=is_mapped))

    callback.__name__ = getattr(func, "__name__", "callback")
    operands = [leaf for leaf in leaves if leaf is not None]
    types = [type_ for type_ in results.types if type_]
    outputs = call_python(callback, operands, types, has_gradient)
    return results.finished(results.from_tensors(outputs))


def _decorator(call: Callable[..., Any], func: Any, declared: Any) -> Any:
    """`call` as a decorator, or as the decorated function if `func` is given."""

    def decorate(func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def wrapper(*args: Any) -> Any:
            return call(func, args, declared)

        return wrapper

    return decorate if func is None else decorate(func)


@public
def py_function(
    func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None
) -> Any:
    """Calls `func(*inp)` on eager tensors, in program order, even from compiled code.

    `Tout` is the dtype or spec of its result, or a list of them. While tracing, a result has no
    known rank unless its spec gives one. Without `inp`, this is a decorator.
    """
    if inp is None:
        return _decorator(py_function, func, Tout)
    return _call(func, inp, Tout)


@public
def numpy_function(
    func: Any = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Like `py_function`, for a function of NumPy arrays. Gradients do not pass through it."""
    if inp is None:
        return _decorator(numpy_function, func, Tout)
    if not callable(func):
        raise ValueError(f"`func` must be callable, and is {func!r}.")

    wanted = [getattr(spec, "dtype", None) for spec in _Results(Tout).specs]
    is_strict = current.trace is not None and current.trace.is_repeated

    def on_tensors(*tensors: Tensor) -> Any:
        returned = func(*(x.numpy() for x in tensors))
        values = returned if isinstance(returned, list | tuple) else [returned]
        # As in TensorFlow, only a mapped function is strict about an array's dtype.
        for value, dtype in zip(values, wanted, strict=False) if is_strict else ():
            if isinstance(value, np.ndarray | np.generic) and dtypes.as_dtype(value.dtype) != dtype:
                raise errors.InvalidArgumentError(
                    f"The function returned {value.dtype}, and `Tout` says {dtype!r}. "
                    "Convert the array with `astype`."
                )
        return returned

    on_tensors.__name__ = getattr(func, "__name__", "callback")
    return _call(on_tensors, inp, Tout, has_gradient=False)
