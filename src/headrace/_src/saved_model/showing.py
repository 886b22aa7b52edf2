"""`headrace show`: a SavedModel's signatures, and whether Headrace can run it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from headrace._src.core.errors import OpError, PermissionDeniedError, StagingError
from headrace._src.ir.types import TensorType
from headrace._src.saved_model import attributes, layout, structures
from headrace._src.saved_model.loading.folder import ModelFolder
from headrace._src.saved_model.loading.objects import load_folder


def _type_of(info: Any) -> str:
    if info.HasField("composite_tensor"):
        return f"{info.composite_tensor.type_spec.type_spec_class_name}"
    dtype, shape = attributes.read_dtype(info.dtype), attributes.read_shape(info.tensor_shape)
    return "sparse " * info.HasField("coo_sparse") + str(TensorType(dtype, shape))


def _lines(folder: ModelFolder) -> Iterator[str]:
    facts, signatures = folder.meta_graph.meta_info_def, folder.meta_graph.signature_def
    yield f"{folder.path}: tags {', '.join(facts.tags)}; written by {facts.tensorflow_git_version}"
    for key in sorted(name for name in signatures if not name.startswith("__saved_model_")):
        yield f"signature {key}"
        for side in ("inputs", "outputs"):
            for name, info in sorted(getattr(signatures[key], side).items()):
                yield f"  {side[:-1]:6}  {name}: {_type_of(info)}"
    for child, number in folder.children(0).items():
        for name in folder.trace_names(number):
            try:
                args, kwargs = structures.read(folder.trace(name).canonicalized_input_signature)
            except structures.UnsupportedValueError:
                continue
            given = [*map(repr, args), *(f"{key}={spec!r}" for key, spec in kwargs.items())]
            yield f"function {child}({', '.join(given)})"


def _printable(line: str) -> str:
    """A name in the file must not be able to command the terminal."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in line)


def _obstacle(folder: ModelFolder) -> str | None:
    if folder.missing_ops:
        return f"Headrace cannot run it, as it lacks: {', '.join(folder.missing_ops)}."
    try:
        for signature in load_folder(folder, layout.LoadOptions()).signatures.values():
            if all(x.shape.rank is not None for x in signature.inputs):
                signature._trace.compiled.get_concrete_function()
    except PermissionDeniedError as error:
        return f"Headrace runs it only when allowed to. {error}"
    except (OpError, StagingError) as error:
        return f"Headrace cannot run it. {error}"
    return None


def show(path: str) -> int:
    """Prints the report. Gives 0 if the model runs, 1 if not, and 2 if it cannot be read."""
    try:
        folder = ModelFolder(path)
        with folder.reading():
            lines = list(_lines(folder))
            obstacle = _obstacle(folder)
    except (OpError, ValueError) as error:
        print(f"headrace: {_printable(str(error))}", file=sys.stderr)
        return 2
    print("\n".join(map(_printable, [*lines, obstacle or "Headrace can run it."])))
    return int(obstacle is not None)
