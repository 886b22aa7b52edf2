"""`tf.function`: compiles a Python function, once for each signature of its arguments."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.devices import open_blocks
from headrace._src.core.sites import hide_internal_frames, public
from headrace._src.function import weak_methods
from headrace._src.function.arguments import Arguments, are_all_tensors
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.function.modes import settings
from headrace._src.function.recursion import like_outer_call
from headrace._src.function.signature import (
    Signature,
    checked_input_signature,
    conform,
    signature_of,
)
from headrace._src.function.trace_cache import TraceCache, Variant, no_gate
from headrace._src.function.tracing import Traced
from headrace._src.pylang.conversion import converted
from headrace._src.pylang.mutation_log import ChangesCapture
from headrace._src.tensor.trace import current


class _Parameters:
    """What `inspect` reports of a compiled function. Keras decides by it what to pass to `call`."""

    def __get__(self, function: Function | None, owner: type | None = None) -> Any:
        return None if function is None else signature_of(function.python_function)


class Function:
    """What `tf.function` returns. Call it as you would the Python function."""

    __signature__ = _Parameters()

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
        reduce_retracing: bool = False,
        instance: Callable[[], Any] | None = None,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"`tf.function` needs a callable, and got {python_function!r}.")
        functools.update_wrapper(self, python_function, updated=())
        for key, value in getattr(python_function, "__dict__", {}).items():
            if not key.startswith("_") and not hasattr(Function, key):
                setattr(self, key, value)
        self.input_signature = checked_input_signature(input_signature)
        self._unbound = python_function
        self._options = autograph, reduce_retracing

        def get_function() -> Callable[..., Any]:
            return python_function if instance is None else _bound(python_function, instance())

        name = getattr(python_function, "__name__", type(python_function).__name__)
        self._get_function = get_function
        innermost = get_function()
        while isinstance(innermost, Function):  # Its `__signature__` sees through decorators.
            innermost = innermost.python_function
        self._signature = Signature(innermost, unwraps=input_signature is not None)
        self._cache = TraceCache(name, get_function, self._signature, autograph, reduce_retracing)
        # The compiled entry of the last call that had only tensors. It declines other arguments.
        self._gate: Callable[..., Any] = no_gate
        self._cache.on_forget = functools.partial(_close_gate, weakref.ref(self))
        self._concrete: Any = weakref.WeakValueDictionary()
        # By an object's id: weak references to its method and to it, and mostly the method too.
        self._methods: dict[int, list[Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if settings.is_diverted:
                return self._call_diverted(args, kwargs)
            if not kwargs and current.trace is None and not current.recorders and not open_blocks:
                result = self._gate(*args)
                if result is not NotImplemented:
                    return result
            return self._call(args, kwargs)
        except Exception as error:
            hide_internal_frames(error)
            raise

    def _call_diverted(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if current.trace is not None:  # In a dataset's function, which is always staged.
            return self._call(args, kwargs)
        if settings.run_eagerly:
            return self._get_function()(*args, **kwargs)
        return next(reversed(settings.detours.values()), Function._call)(self, args, kwargs)

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if current.trace is not None:
            return self._inline(args, kwargs)
        variant, arguments = self._find(args, kwargs)
        result = variant.call(arguments)
        if not kwargs and are_all_tensors(args, arguments) and self._cache.is_settled:
            self._gate = variant.gate if variant.is_kept else no_gate
        return result

    def _inline(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if current.trace is not None and current.trace.is_scratch:
            if self.input_signature is not None:
                values = self._conform(self._signature.bind(args, kwargs))[0]
                args, kwargs = self._signature.unbind(values)
            return converted(self._get_function())(*args, **kwargs)
        with contextlib.suppress(ChangesCapture):
            variant, arguments = self._find(args, kwargs)
            changes = type(variant) is Variant and variant.traced.results.changes_arguments
            if not changes or variant.makes_lasting_variables:
                return variant.call(arguments)
        # Staged blocks around the call follow such changes only if they see them made.
        return converted(self._get_function())(*args, **kwargs)

    def _find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Arguments]:
        cache, values = self._cache, self._signature.bind(args, kwargs)
        if current.trace is not None:
            values = like_outer_call(cache, values)
        elif self._options[1] and self.input_signature is None:
            values = cache.relaxed(values)
        arguments = Arguments(values, sees_aliases=self.input_signature is None)
        key = cache.key(arguments)
        variant = cache.recall(key)
        if variant is not None:
            return variant, arguments
        if self.input_signature is None:
            variant = cache.find(arguments)
            cache.remember(cache.key(arguments), variant)
            return variant, arguments
        values, specs = self._conform(values)
        variant, arguments = cache.find(Arguments(specs), exact=True), Arguments(values)
        cache.remember(cache.key(arguments), variant)
        return variant, arguments

    def _conform(self, values: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The values as `input_signature` wants them, and the specs to trace for."""
        specs, names = self.input_signature or (), self._signature.names
        args, kwargs = self._signature.unbind(values)
        if len(args) < len(specs):
            raise TypeError(
                f"The `input_signature` of `{self._cache.name}` has {len(specs)} entries, "
                f"for {len(args)} positional arguments."
            )
        pairs = [
            conform(arg, spec, names[min(place, self._signature.positional_count)])
            for place, (arg, spec) in enumerate(zip(args, specs, strict=False))
        ]
        rest = args[len(specs) :]
        return (
            self._signature.bind([pair[0] for pair in pairs] + rest, kwargs),
            self._signature.bind([pair[1] for pair in pairs] + rest, kwargs),
        )

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it has separate traces for each object, which die with that object."""
        if instance is None:
            return self
        known = self._methods.get(id(instance))
        method = known and known[0]()
        if not method:
            if not hasattr(self._unbound, "__get__") or isinstance(self._unbound, types.MethodType):
                return self
            methods, key = self._methods, id(instance)
            try:
                reference = weakref.ref(instance, lambda _: methods.pop(key, None))
            except TypeError:
                return types.MethodType(self, instance)
            method = Function(self._unbound, self.input_signature, *self._options, reference)
            entry = [weakref.ref(method), reference, method]
            method._cache.on_keep = functools.partial(_avoid_keeping_object, methods, key)
            if known:  # The object has lost the attribute that held its method.
                methods[key] = entry
            method = methods.setdefault(key, entry)[0]()
        return BoundFunction(method, instance)

    def _decorate(self, decorator: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        """Wraps the Python function before its first trace. Sonnet adds its name scopes so."""
        if self._cache.trace_count or self._methods:
            raise ValueError("A function cannot be decorated once it has been used.")
        Function.__init__(self, decorator(self._unbound), self.input_signature, *self._options)

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function that was decorated."""
        return self._get_function()

    @public
    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Traces the function for these arguments, in which a spec may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        values = self._signature.bind(args, kwargs)
        if self.input_signature is not None:
            values = self._conform(values)[1]
        made = ConcreteFunction(self._cache, self._signature, values, self._get_function())
        return self._concrete.setdefault(made._variant, made)

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """One for each trace. A function that says what it takes is traced first, if need be."""
        if self.input_signature is not None or not self._signature.names:
            self.get_concrete_function()
        found = []
        for values in self._cache.examples():
            args, kwargs = self._signature.unbind(values)
            args[: len(self.input_signature or ())] = self.input_signature or ()
            found.append(self.get_concrete_function(*args, **kwargs))
        return list(dict.fromkeys(found))

    def _trackable_children(self, save_type: str = "checkpoint") -> dict[str, ConcreteFunction]:
        """Keras finds the traces of an endpoint here."""
        return {f"trace_{at}": x for at, x in enumerate(self._list_all_concrete_functions())}

    @public
    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """The optimised program for these arguments, against the source lines. Nothing is run.

        It shows what was fused, what is updated in place, and each call back to Python.
        """
        variant, arguments = self._find(args, kwargs)
        arrays = [tensor._stored("an argument of `explain`") for tensor in arguments.tensors]
        return variant.traced.program.explain([*arrays, *variant.traced.captured_arrays])

    def experimental_get_tracing_count(self) -> int:
        """How many times the Python function has been traced."""
        return self._cache.trace_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The types of the tensors that each trace takes and gives."""
        return "\n\n".join(
            f"{self._cache.name}({', '.join(map(str, variant.types))})"
            + verbose * f" -> ({', '.join(map(str, variant.traced.function.result_types))})"
            for variant in self._cache.variants()
        )

    def __reduce__(self) -> Any:
        """A copy starts with no traces. A decorated global pickles by name, as a function does."""
        module = sys.modules.get(getattr(self, "__module__", ""))
        name = getattr(self, "__qualname__", "")
        if getattr(module, name, None) is self:
            return name
        return Function, (self._get_function(), self.input_signature, *self._options)

    def __repr__(self) -> str:
        return f"<tf.function {self._cache.name}>"


def _bound(fn: Any, instance: Any) -> Callable[..., Any]:
    return fn.__get__(instance, type(instance))


def _avoid_keeping_object(methods: dict[int, list[Any]], key: int, traced: Traced) -> None:
    entry = methods[key]
    method, instance = entry[2], entry[1]()
    if (
        method
        and weak_methods.refers_to(traced, instance)
        and weak_methods.hand_over(method, instance)
    ):
        entry[2] = None


def _close_gate(reference: Callable[[], Function | None]) -> None:
    function = reference()
    if function is not None:
        function._gate = no_gate


class BoundFunction:
    """A compiled method together with its object, which it keeps alive."""

    __slots__ = ("__call__", "__self__", "__weakref__", "_function")

    def __init__(self, function: Function, instance: Any) -> None:
        self._function = function
        self.__self__ = instance
        self.__call__ = function.__call__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """It passes for the function that it stands for, as libraries test for that class."""
        return Function

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._function, name)
        if not isinstance(attribute, types.MethodType):
            return attribute
        return functools.partial(_keeping, self.__self__, attribute)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and other._function is self._function

    def __hash__(self) -> int:
        return id(self._function)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self.__name__)

    def __repr__(self) -> str:
        return f"<bound tf.function {self._function._cache.name} of {self.__self__!r}>"


def _keeping(instance: Any, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return method(*args, **kwargs)
    except Exception as error:
        hide_internal_frames(error)
        raise


@public
def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Compiles `func` to machine code. Use it bare, or with arguments, as a decorator.

    Python runs once for each signature: the dtypes and shapes of tensors, and the values of other
    arguments. `input_signature` fixes it; `reduce_retracing` leaves changing dimensions open.
    Every function is compiled, so `jit_compile` changes nothing.
    """
    decorate = functools.partial(
        Function,
        input_signature=checked_input_signature(input_signature),
        autograph=autograph,
        reduce_retracing=bool(reduce_retracing or experimental_relax_shapes),
    )
    return decorate if func is None else decorate(func)
