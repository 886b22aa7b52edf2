"""`tf.saved_model.save`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._src.core import trees
from headrace._src.core.errors import OpError
from headrace._src.core.sites import explained, public
from headrace._src.core.specs import TensorSpec
from headrace._src.formats import files
from headrace._src.function.decorator import Function
from headrace._src.saved_model import layout, tracking
from headrace._src.saved_model.writing import folder, functions
from headrace._src.saved_model.writing.model import Model
from headrace._src.saved_model.writing.objects import ObjectGraph
from headrace._src.tensor.trace import current, suspended
from headrace._src.tensor.wrappers import unwrapped
from headrace._src.train.checkpoints import objects


def _one_trace(function: Any) -> Any:
    """The concrete function that a signature can be made of, if there is one."""
    if isinstance(function, tracking.CONCRETE_FUNCTIONS):
        return function
    if isinstance(function, tracking.FUNCTIONS):
        if function.input_signature is not None or not functions.parameters_of(function).parameters:
            return function.get_concrete_function()
    return None


def _for_any_batch(function: Any) -> Any:
    """Keras's signature has the size of the first batch that its model met."""
    if not isinstance(function, Function) or function.input_signature is None:
        return _one_trace(function)
    if not function.input_signature:  # Keras has kept no shapes for this model.
        return None

    def opened(spec: Any) -> Any:
        is_batch = isinstance(spec, TensorSpec) and spec.shape.rank
        return TensorSpec([None, *spec.shape[1:]], spec.dtype, spec.name) if is_batch else spec

    specs = trees.map_leaves(opened, function.input_signature, False)
    try:
        return Function(function.python_function, specs).get_concrete_function()
    except (OpError, TypeError, ValueError):  # The model needs that size, as a stateful RNN does.
        return _one_trace(function)


def _default_signatures(root: Any) -> Mapping[str, Any]:
    own = getattr(root, "signatures", None)
    if isinstance(own, Mapping) and own:
        return own
    found = [_for_any_batch(getattr(root, "_default_save_signature", None))]
    if found[0] is None:
        found = [x for x in map(_one_trace, tracking.children_of(root).values()) if x is not None]
    if len(found) != 1:
        return {}
    try:
        functions.named_outputs(found[0].structured_outputs, "")
    except ValueError:
        return {}
    return {layout.DEFAULT_SERVING_SIGNATURE_DEF_KEY: found[0]}


def _signature_traces(root: Any, given: Any) -> dict[str, functions.FlatTrace]:
    if given is None:
        given = _default_signatures(root)
    elif not isinstance(given, Mapping):
        given = {layout.DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    found, traces = {}, {}
    for key, function in given.items():
        concrete = _one_trace(function)
        if concrete is None or not isinstance(key, str):
            raise ValueError(
                explained(
                    f"The signature {key!r} must be a `tf.function` with an `input_signature`, or "
                    f"the result of `get_concrete_function`, and is {function!r}."
                )
            )
        if id(concrete) not in traces:
            traces[id(concrete)] = concrete, functions.signature_trace(concrete, key)
        found[key] = traces[id(concrete)][1]
    return found


def _aliases(graph: ObjectGraph, named: Mapping[str, Any]) -> dict[str, str]:
    found = {}
    for alias, given in named.items():
        is_one = isinstance(given, tracking.CONCRETE_FUNCTIONS)
        each = given if isinstance(given, list | tuple) else [given] if is_one else None
        for concrete in each or functions.concrete_functions(given):
            found[graph.function_of(concrete)[1].signature.name] = alias
    return found


@public
def save(
    obj: Any, export_dir: Any, signatures: Any = None, options: layout.SaveOptions | None = None
) -> None:
    """Writes an object's Variables, tables, assets and traced functions as a SavedModel.

    `signatures` are what a server offers: one function, or a dict of them by name. Each has an
    `input_signature`, or is a concrete function.
    """
    if current.trace is not None:
        raise AssertionError(
            explained("`tf.saved_model.save` cannot be called in a `tf.function`.")
        )
    if not (objects.is_trackable(obj) or tracking.is_function(obj)) or isinstance(
        obj, list | tuple
    ):
        raise ValueError(
            explained(f"A {type(obj).__name__} cannot be saved. Make it part of a `tf.Module`.")
        )
    options, path = options or layout.SaveOptions(), files.path_of(export_dir)
    if not path:
        raise ValueError(explained("`export_dir` is empty. It must name a folder."))
    with suspended():
        root = unwrapped(obj)
        graph = ObjectGraph(
            root, _signature_traces(root, signatures), options.experimental_custom_gradients
        )
        aliases = _aliases(graph, options.function_aliases)
        model = Model(graph)
        data = model.serialized([layout.SERVING, *options.extra_tags], aliases)
        folder.write(path, folder.Contents(data, model.arrays, model.assets))
