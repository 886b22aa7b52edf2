"""Records TensorFlow's aliases and parameters for the names in `api.txt`, as `signatures.json`.

Run it with a Python that has TensorFlow: `python tests/conformance/record_signatures.py`.
"""

import enum
import functools
import inspect
import json
import types
from pathlib import Path

HERE = Path(__file__).parent
_SKIPPED = {"compat", "raw_ops", "python", "core", "compiler", "tools", "lite", "src", "numpy"}


def listed_names():
    lines = (HERE / "api.txt").read_text().splitlines()
    return [line.split("\t")[0] for line in lines if line and not line.startswith("#")]


def find(root, name):
    return functools.reduce(getattr, name.split("."), root)


def _shown(default):
    if isinstance(default, enum.Enum):
        return default.name
    if isinstance(default, list | tuple):
        return repr(list(default))
    if hasattr(default, "as_numpy_dtype"):
        return default.name
    return repr(default) if isinstance(default, str | bytes | int | float | None) else "..."


def parameters_of(item):
    """Such as `["x", "axis=None", "*", "name=None"]`, or None if it is not called."""
    if not callable(item) or (isinstance(item, type) and issubclass(item, enum.Enum)):
        return None
    try:
        parameters = inspect.signature(
            item.__init__ if isinstance(item, type) and inspect.isfunction(item.__init__) else item
        ).parameters
    except ValueError:
        return None
    shown = []
    for p in parameters.values():
        if p.kind is p.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            shown.append("*" if p.kind is p.VAR_POSITIONAL else "**")
        elif p.name != "self":
            shown.append(p.name if p.default is p.empty else f"{p.name}={_shown(p.default)}")
    return shown


def _paths_by_object(module, prefix="", found=None):
    found = {} if found is None else found
    for name in dir(module):
        if name.startswith("_") or name in _SKIPPED:
            continue
        item = getattr(module, name, None)
        if not isinstance(item, types.ModuleType):
            found.setdefault(id(item), []).append(prefix + name)
        elif prefix.count(".") < 3 and item.__name__.startswith(("tensorflow", "keras")):
            _paths_by_object(item, f"{prefix}{name}.", found)
    return found


def main():
    import tensorflow as tf

    tf.keras.optimizers, tf.losses.MSE  # noqa: B018  (They load on first use.)
    paths = _paths_by_object(tf)
    lines = []
    for name in listed_names():
        item = find(tf, name)
        is_named = callable(item) or isinstance(item, tf.DType)
        aliases = sorted(set(paths.get(id(item), ())) - {name}) if is_named else []
        facts = {"aliases": aliases, "parameters": parameters_of(item)}
        lines.append(f"{json.dumps(name)}: {json.dumps(facts)}")
    (HERE / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
