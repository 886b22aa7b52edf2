"""Writes models with one library and checks them with the other. It runs under either Python:

    PYTHONPATH=tests python -m saved_models.exchange write FOLDER [PATTERN]
    PYTHONPATH=tests python -m saved_models.exchange read FOLDER [PATTERN]

`PATTERN` picks among the cases of `modules.py` and `layers.py`. A model's folder also gets
`calls.json`: arguments for its signature, and what the model gave for them before it was saved.
"""

import argparse
import functools
import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path

import numpy as np
from ops import recorded, table


def library():
    """TensorFlow if this Python has it, and otherwise Headrace in its place."""
    if importlib.util.find_spec("tensorflow") is None:
        importlib.import_module("headrace.compat").install()
    return importlib.import_module("tensorflow")


def cases():
    """Each takes `tf` and a folder, saves a model, and gives pairs of arguments and results."""
    from saved_models import layers, modules

    return modules.CASES | layers.CASES


def arrays(tf, structure):
    """With ragged and sparse tensors taken apart, and the keys of dicts sorted."""
    found = table.outcome(lambda: table._leaves(structure))
    if isinstance(found, Exception):
        raise found
    return found


def write(case, tf, folder):
    calls = [
        [sorted(inputs), *(recorded.encoded(arrays(tf, x)) for x in (inputs, results))]
        for inputs, results in case(tf, str(folder))
    ]
    Path(folder, "calls.json").write_text(json.dumps(calls) + "\n")


def assert_close(found, expected, tolerance=2e-4):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for actual, wanted in zip(found, expected, strict=True):
        if actual.dtype.kind in "fcV":
            limit = 3e-2 if actual.dtype.itemsize == 2 else tolerance
            np.testing.assert_allclose(actual.astype(complex), wanted.astype(complex), limit, limit)
        else:
            np.testing.assert_array_equal(actual, wanted)


def read(tf, folder):
    from saved_models import modules

    loaded = tf.saved_model.load(str(folder))
    for names, inputs, results in json.loads(Path(folder, "calls.json").read_text()):
        given = dict(zip(names, map(tf.constant, recorded.decoded(inputs)), strict=True))
        found = loaded.signatures["serving_default"](**given)
        assert_close(arrays(tf, found), recorded.decoded(results))
    if Path(folder).name in modules.USES:
        modules.USES[Path(folder).name](tf, loaded)


def steps():
    """For each name, what `write` and `read` do with `tf` and a folder."""
    return {
        name: {"write": functools.partial(write, case), "read": read}
        for name, case in cases().items()
    }


def main(steps):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("verb", choices=["write", "read"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    options, tf, outcomes = parser.parse_args(), library(), []
    for name, step in steps().items():
        folder = options.folder / name
        if re.search(options.pattern, name) and (options.verb == "write" or folder.exists()):
            try:
                step[options.verb](tf, folder)
                outcomes.append(True)
            except Exception as error:
                print(f"{name}: {type(error).__name__}: {str(error)[:600]!r}", flush=True)
                outcomes.append(False)
    print(f"{sum(outcomes)} of {len(outcomes)} are right.")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main(steps)
