"""Runs one contender on one workload in this process, and prints its figures as JSON.

A workload is a file with `prepare(folder, scale, jit)`, which returns `run`, and `EXPECTED`, what
`run()` returns at scale 1. Rivals that are not TensorFlow have their own versions in `rivals.py`.
"""

import importlib
import json
import math
import os
import resource
import runpy
import sys
import time
from pathlib import Path

WARM_SECONDS = 1.0


def agree(result, expected):
    return result.keys() == expected.keys() and all(
        math.isclose(result[key], value, rel_tol=1e-3, abs_tol=1e-6)
        for key, value in expected.items()
    )


def runs_it_unchanged(contender, workload):
    """A Keras program also runs on Keras's JAX backend."""
    is_keras_on_jax = contender == "jax" and workload.parent.name == "keras"
    return is_keras_on_jax or contender in ("headrace", "tf-graph", "tf-xla")


def rival(contender, workload):
    return getattr(importlib.import_module("rivals"), f"{contender}_{workload.stem}", None)


def peak_bytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def measure(contender, workload, scale, folder):
    if contender == "headrace":
        importlib.import_module("headrace.compat").install()
    os.environ["KERAS_BACKEND"] = "jax" if contender == "jax" else "tensorflow"
    program = runpy.run_path(str(workload)) if runs_it_unchanged(contender, workload) else {}
    started = time.perf_counter()
    if program:
        run = program["prepare"](folder, scale, contender != "tf-graph")
    else:
        run = rival(contender, workload)(scale)
    result = run()
    first = time.perf_counter() - started
    times, stop = [], time.perf_counter() + WARM_SECONDS
    while len(times) < 2 or time.perf_counter() < stop:
        started = time.perf_counter()
        again = run()
        times.append(time.perf_counter() - started)
    if not agree(again, result):
        raise AssertionError(f"a later run gave {again}, the first {result}")
    expected = program.get("EXPECTED") if scale == 1 else None
    figures = {"first": first, "warm": min(times), "peak": peak_bytes()}
    return figures | {"result": result, "expected": expected}


if __name__ == "__main__":
    name, path, size, scratch = sys.argv[1:]
    print(json.dumps(measure(name, Path(path), int(size), Path(scratch))))
