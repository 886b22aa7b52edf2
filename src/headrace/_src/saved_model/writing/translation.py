"""From IR to a graph of TensorFlow's ops, by the rule of each primitive."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import services, shapes
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.ir.nodes import Effect, Op, Region, Value
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.markers import Note
from headrace._src.saved_model.writing import rules
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Node, Output

_PYTHON = "Write it with `tf.` ops, or call it outside the function that is saved."
_ADVICE = {
    "host_call": ("it runs Python", _PYTHON),
    "py_function": ("it runs Python", _PYTHON),
    "try": ("a graph cannot catch errors", "Test for the case with `if` instead."),
    "call": ("it calls itself", "Write the recursion as a loop."),
}
_OF_DATASETS = "a dataset is no part of a model", "Pass its elements as arguments."


class ExportError(StagingError):
    """A function does something that a SavedModel cannot hold."""


@dataclasses.dataclass(eq=False)
class Unexportable:
    """Stands for a value that cannot be computed. That is an error only if it is needed."""

    op: Op
    why: str = ""

    def __getattr__(self, name: str) -> Any:
        """A noted call's rule may be given one, and stops where it uses that."""
        if name.startswith("_"):
            raise AttributeError(name)
        raise RefusedError(self)

    def error(self) -> ExportError:
        primitive = self.op.primitive
        usual = "TensorFlow has no op for it", "Compute it outside the function that is saved."
        is_data = type(primitive).__module__.endswith(("pipelines", "worker_queue"))
        why, advice = _OF_DATASETS if is_data else _ADVICE.get(primitive.name, usual)
        name = self.op.site.op
        what = "This line" if name in ("", "__init__", "on_host") else f"`{name}`"
        text = f"{what} cannot be put in a SavedModel, as {self.why or why}."
        return ExportError(
            explained(text, advice, site=self.op.site if self.op.site.line else None)
        )


class Gradient(NamedTuple):
    """The custom gradient of `node`, as a graph that also takes the tensors that it `captured`."""

    node: Node
    graph: Graph
    outputs: list[Output]
    captured: list[Output]
    arguments: Any
    results: Any


class Library:
    """The functions of the model. Equal ones that only a graph calls are kept once."""

    def __init__(self, keeps_gradients: bool) -> None:
        self.keeps_gradients = keeps_gradients
        self.functions: list[Any] = []
        self.gradients: list[Gradient] = []
        self._names: dict[bytes, str] = {}

    def add(self, graph: Graph, results: Sequence[Output], stem: str, is_shared: bool) -> Any:
        """Gives the function's signature, with its name."""
        message = graph.function("", results)
        name = f"{stem}_{len(self.functions)}"
        found = name
        if is_shared:
            found = self._names.setdefault(message.SerializeToString(deterministic=True), name)
        message.signature.name = found
        if found == name:
            self.functions.append(message)
        return message.signature


class Translation(Graph):
    """The graph of one region. It is what rules build with."""

    def __init__(self, library: Library, is_outermost: bool = False) -> None:
        super().__init__()
        self.library, self.is_outermost = library, is_outermost
        self.values: dict[Value, Any] = {}
        self.op: Op  # The one whose rule is running.
        self._open_notes: list[tuple[Any, int, tuple[Any, ...], list[Unexportable]]] = []
        self._refusals: list[Unexportable] = []

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(region.parameters, arguments, strict=True))
        for place, op in enumerate(region.ops):
            if op.primitive is Note:
                self._note(op, region, place)
            else:
                operands = [self.values[value] for value in op.operands]
                self._bind(op.results, self._attempt(op, operands, self._rule_of(op, operands)))
        return [self.values[value] for value in region.results]

    def outputs(self, results: Sequence[Any]) -> list[Output]:
        """The results, if they and all effects could be expressed."""
        for found in (*self._refusals, *results):
            if isinstance(found, Unexportable):
                raise RefusedError(found)
        return list(results)

    def _rule_of(self, op: Op, operands: list[Any]) -> Callable[[], Any]:
        def apply() -> Any:
            rule = rules.every().get(op.primitive)
            try:
                if rule is None:
                    raise CannotExportError
                found = rule(self, *operands, **op.attrs)
            except CannotExportError:
                if not isinstance(op.primitive, Decomposable):
                    raise
                return self._decomposed(op, operands)
            return found or [] if op.primitive.multiple_results else [found]

        return apply

    def _decomposed(self, op: Op, operands: list[Any]) -> list[Any]:
        body = services.decompositions().traced(op)
        for part in body.walk():
            part.site = op.site
        return self.run(body, operands)

    def _attempt(self, op: Op, operands: Sequence[Any], apply: Callable[[], Any]) -> list[Any]:
        failure = next((x for x in operands if isinstance(x, Unexportable)), None)
        if failure is None:
            self.op = op
            try:
                return list(apply())
            except CannotExportError as error:
                failure = Unexportable(op, str(error))
            except RefusedError as error:
                failure = error.failure
        if op.effects & (Effect.WRITES | Effect.HOST) or (op.effects and not op.results):
            self._refusals.append(failure)
        return [failure] * len(op.results)

    def _bind(self, values: Sequence[Value], found: Sequence[Any]) -> None:
        for value, output in zip(values, found, strict=True):
            self.values[value] = output
            if isinstance(output, Output) and not hasattr(value.type.dtype, "role"):
                output = self._shaped(output, value.shape)
                self.values[value] = output

    def _shaped(self, x: Output, shape: Any) -> Output:
        """A node may serve several values, so it learns a shape only if it has none yet."""
        if x.shape is None and x.node is not None:
            x.shape = shape
        if shape is None or shapes.join(x.shape, shape) == shape:
            return x
        merged = shapes.merge(x.shape, shape)
        if x.node is not None:
            x.shape = merged
            return x
        made = self("EnsureShape", x, shape=merged)
        made.shape = merged
        return made

    def _note(self, op: Op, region: Region, place: int) -> None:
        """A noted call's rule replaces the results and the effects of the ops that it covers."""
        call = op.attrs["call"].item
        if not op.attrs["closes"]:
            self._open_notes.append((call, place, self.order(), list(self._refusals)))
            return
        while self._open_notes and self._open_notes[-1][0] is not call:
            self._open_notes.pop()
        if not self._open_notes:
            return
        _, start, order, refusals = self._open_notes.pop()
        inputs = [self.values[value] for value in op.operands[: len(call.places)]]
        args, kwargs = call.arguments(inputs, lambda x: self.constant(x._value, x.dtype))
        inner, results = set(region.ops[start:place]), op.operands[len(call.places) :]
        undo = self._effects_apart(order)
        try:
            found = rules.every()[call.name](self, *args, **kwargs)
        except (CannotExportError, RefusedError) as error:
            undo()
            if isinstance(error, CannotExportError) and str(error):
                for failure in (*self._refusals[len(refusals) :], *map(self.values.get, results)):
                    if isinstance(failure, Unexportable) and failure.op in inner:
                        failure.why = str(error)
            return
        self._refusals = refusals
        found = [found] if isinstance(found, Output) else found or []
        made = [pair for pair in zip(results, found, strict=True) if pair[0].op in inner]
        self._bind([value for value, _ in made], [output for _, output in made])

    def _effects_apart(self, order: tuple[Any, ...]) -> Callable[[], None]:
        """Goes back to an earlier order of effects, and gives what undoes that."""
        now, effects = self.order(), list(self.effects)
        self.forget_effects(order)

        def undo() -> None:
            self.effects = effects
            self.forget_effects(now)

        return undo


class RefusedError(Exception):
    """Leaves a rule that has met a value which cannot be computed."""

    def __init__(self, failure: Unexportable) -> None:
        self.failure = failure
