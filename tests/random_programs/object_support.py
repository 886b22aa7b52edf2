"""The classes and helpers that programs about objects use, and how such a program is judged."""

import contextlib
import traceback
import warnings

import numpy as np

import headrace as tf
from headrace._src.backends.cpu.program import interpreted
from headrace._src.core.errors import StagingError
from headrace._src.core.staging_warnings import FrozenStateWarning
from random_programs.verdicts import AGREED, INVALID, TOLD, TOLD_NEEDLESSLY, Verdict

recomputed = tf.recompute_grad


def weigh(values):
    total = 0.0
    for place, value in enumerate(values):
        total += float(place + 1) * value
    return total


class Box:
    def __init__(self, n, items):
        self.n, self.items = n, items

    def add(self, amount):
        self.items.append(amount)

    def total(self):
        return self.n + weigh(self.items)

    def __iadd__(self, amount):
        self.n += amount
        return self

    def __enter__(self):
        self.n = self.n + 1.0

    def __exit__(self, *error):
        pass


class Gain:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x


class History(list):
    def scale(self, factor):
        self[0] = factor * self[0]


class Fields(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name, value):
        self[name] = value


@tf.autograph.experimental.do_not_convert
def bump(box, amount):
    box.n = box.n + amount


def _run(function, call):
    results, slopes = function(*map(tf.constant, call[:-1]), call[-1])
    return np.array([float(x) for x in (*results, *slopes)])


def compare_objects(names, is_compiled):
    """Each call is right, or the program is refused or warned of with one of its lines."""
    calls, program = names["object_calls"], names["program"]
    try:
        names["recomputed"] = lambda function: function  # So the reference owes it nothing.
        wanted = [_run(program, call) for call in calls]
    except Exception:
        return Verdict(INVALID, traceback.format_exc(limit=-2))
    names["recomputed"] = recomputed
    function, difference = tf.function(program), None
    mode = contextlib.nullcontext() if is_compiled else interpreted()
    with mode, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FrozenStateWarning)
        for call, expected in zip(calls, wanted, strict=True):
            try:
                found = _run(function, call)
            except Exception as error:
                text = "".join(traceback.format_exception(error, limit=-3))
                is_told = caught or (isinstance(error, StagingError) and ", line " in str(error))
                return Verdict(TOLD if is_told else "failed in silence", text)
            if not np.allclose(found, expected, rtol=1e-4, equal_nan=True):
                difference = difference or f"{call[:-1]} gives {found}, not {expected}"
    said = [str(warning.message) for warning in caught if ", line " in str(warning.message)]
    if said:
        return Verdict(TOLD if difference else TOLD_NEEDLESSLY, said[0])
    return Verdict("differs in silence", difference) if difference else Verdict(AGREED)
