"""Records the signatures of the TensorFlow ops that Headrace reads or writes.

Run it with a Python that has TensorFlow, after naming a new op in `raw_ops/` or `saved_model/`.
`--all` records every op, which helps while many are being added.
"""

import json
import re
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

SOURCE = Path(__file__).parents[1] / "src/headrace/_src"
DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 complex128 string""".split()


def argument(arg):
    """`name:type`, with `*count` after a list of one type, and `*` after a list of types."""
    kind = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    return (
        f"{arg.name}:{kind}"
        + (f"*{arg.number_attr}" if arg.number_attr else "")
        + ("*" if arg.type_list_attr else "")
    )


def plain(kind, value):
    if kind == "string":
        return value.decode()
    if kind == "type":
        return tf.as_dtype(value).name
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    return value


def attribute(attr):
    """Its kind, and its default if it has one."""
    if not attr.HasField("default_value") or "func" in attr.type or attr.type == "tensor":
        return [attr.type]
    kind = attr.type.removeprefix("list(").removesuffix(")")
    field = {"string": "s", "int": "i", "float": "f", "bool": "b"}.get(kind, kind)
    if kind == attr.type:
        return [kind, plain(kind, getattr(attr.default_value, field))]
    return [attr.type, [plain(kind, x) for x in getattr(attr.default_value.list, field)]]


def lacking(op):
    """The dtypes for `T` that the op does not allow, or that no kernel for the CPU takes."""
    declared = [attr for attr in op.attr if attr.name == "T" and attr.type == "type"]
    found = [
        k for k in kernels.get_registered_kernels_for_op(op.name).kernel if k.device_type == "CPU"
    ]
    if not declared or not found:
        return []
    every = {tf.as_dtype(name).as_datatype_enum for name in DTYPES}
    served = set()
    for kernel in found:
        limits = [c.allowed_values.list.type for c in kernel.constraint if c.name == "T"]
        served |= set(limits[0]) if limits else every
    served &= set(declared[0].allowed_values.list.type) or every
    return [name for name in DTYPES if tf.as_dtype(name).as_datatype_enum not in served]


def main():
    files = [*SOURCE.glob("raw_ops/*.py"), *SOURCE.glob("saved_model/**/*.py")]
    named = set(re.findall(r"\b[A-Z]\w+", " ".join(file.read_text() for file in files)))
    lines = []
    for name in sorted(dir(tf.raw_ops)):
        op = op_def_registry.get(name)
        if op is not None and (name in named or "--all" in sys.argv):
            facts = [
                " ".join(map(argument, op.input_arg)),
                {attr.name: attribute(attr) for attr in op.attr},
                " ".join(map(argument, op.output_arg)),
                op.is_stateful,
                " ".join(lacking(op)),
            ]
            lines.append(f"{json.dumps(name)}: {json.dumps(facts)}")
    (SOURCE / "raw_ops/signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
