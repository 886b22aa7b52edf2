"""Lists TensorFlow's public names, so that Headrace can tell one that it lacks from a typo.

Run it with a Python that has TensorFlow.
"""

import inspect
from pathlib import Path

import tensorflow as tf

TARGET = Path(__file__).parents[1] / "src/headrace/_src/tensorflow_names.txt"
LEFT_OUT = {"compat.v1", "compat.v2", "keras", "raw_ops"}


def lines(module, path):
    names = [name for name in dir(module) if not name.startswith("_")]
    yield " ".join([f"{path}:", *names])
    for name in names:
        child, below = getattr(module, name), f"{path}.{name}"
        is_namespace = inspect.ismodule(child) and child.__name__.startswith("tensorflow._api")
        if is_namespace and below.removeprefix("tf.") not in LEFT_OUT:
            yield from lines(child, below)


if __name__ == "__main__":
    TARGET.write_text("\n".join(lines(tf, "tf")) + "\n")
