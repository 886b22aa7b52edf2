"""Runs one program eagerly, on the interpreter and as machine code, and compares all it left."""

import contextlib
import functools
import gc
import linecache
import os
import traceback
import warnings
import zlib
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
from kernels_everywhere import kernels_everywhere, optimise_some

import headrace as tf
from headrace._src.backends.cpu.program import interpreted
from headrace._src.core.errors import DTypeError, ShapeError, StagingError
from headrace._src.kernel import cache
from headrace._src.runtime import checked_memory
from random_programs.inputs import drained
from random_programs.object_support import compare_objects
from random_programs.verdicts import AGREED, INVALID, RAISED, REFUSED, Verdict

_FILE = "<random program>"
# What a program may raise. Anything else means that it was written, or shrunk, wrongly.
_ERRORS = (
    *(ShapeError, tf.errors.InvalidArgumentError, StopIteration, tf.errors.ResourceExhaustedError),
    *(KeyError, AssertionError),
)
_TOLERANCES = {"float32": 2e-5, "float64": 1e-11}


class Close(NamedTuple):
    array: np.ndarray


class Raised(NamedTuple):
    kind: str
    text: str
    is_expected: bool


def _raised(error):
    kinds = [kind for kind in _ERRORS if isinstance(error, kind)]
    is_expected = bool(kinds) and not isinstance(error, DTypeError)
    text = repr(error) if is_expected else "".join(traceback.format_exception(error, limit=-4))
    return Raised((kinds[0] if is_expected else type(error)).__name__, text, is_expected)


def _plain(value):
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value, _kind_of(value))


def _kind_of(value):
    return object if getattr(value, "dtype", None) is tf.string else None


def _observe(names, function):
    """Each call's results or error, and the state after it, as pairs of a label and a value."""
    seen, kept = [], []
    for number, arguments in enumerate(names["calls"]):
        copies = [tf.identity(x) for x in arguments if isinstance(x, tf.Tensor)]
        try:
            exact, close = function(*arguments)
        except Exception as error:
            seen.append((f"call {number}", _raised(error)))
            changed = [x for x in arguments if isinstance(x, tf.Variable)]
        else:
            seen.append((f"call {number}", "returned"))
            kept += [(f"result {n} of call {number}", x) for n, x in enumerate(exact)]
            seen += [(f"inexact result of call {number}", Close(_plain(x))) for x in close]
            changed = [x for x in arguments if isinstance(x, tf.Tensor | tf.Variable)]
        optimise_some(4)  # So the next call runs on a mix of quick and better code.
        for what, values in [
            *(("argument", changed), ("Variable", names["variables"]), ("note", names["log"])),
            ("earlier copy of argument", copies),
        ]:
            seen.append((f"number of {what}s after call {number}", len(values)))
            seen += [(f"{what} {n} after call {number}", _plain(x)) for n, x in enumerate(values)]
    for iterator in names["iterators"]:
        kept += [("element left in an iterator", x) for x in drained(iterator)]
    # Results are read last, in case a later call has written over them.
    return seen + [(label, _plain(x)) for label, x in kept]


def _bits(array):
    """All NaNs count as one, but the two zeros differ. A subnormal number counts as a zero."""
    array = np.ascontiguousarray(array).reshape(-1)
    array = array.view(array.real.dtype) if array.dtype.kind == "c" else array
    if array.dtype.kind in "Obiu":
        return array
    if array.dtype != np.float16:
        array = np.where(
            np.abs(array) < ml_dtypes.finfo(array.dtype).tiny,
            np.copysign(np.zeros_like(array), array),
            array,
        )
    return np.where(array != array, np.array(np.nan, array.dtype), array).view(f"u{array.itemsize}")


def _difference(wanted, found):
    if type(wanted) is not type(found):
        return f"{getattr(found, 'text', found)}, not {getattr(wanted, 'text', wanted)}"
    if isinstance(wanted, Raised):
        return None if wanted.kind == found.kind else f"{found.text}, not {wanted.text}"
    if not isinstance(wanted, np.ndarray | Close):
        return None if wanted == found else f"{found}, not {wanted}"
    a, b = (wanted.array, found.array) if isinstance(wanted, Close) else (wanted, found)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return f"{b.dtype}{list(b.shape)}, not {a.dtype}{list(a.shape)}"
    if isinstance(wanted, Close):
        tolerance = _TOLERANCES[a.dtype.name]
        wrong = ~np.isclose(b, a, tolerance, tolerance, equal_nan=True).reshape(-1)
    else:
        wrong = _bits(a) != _bits(b)
    if not wrong.any():
        return None
    place = wrong.argmax() * a.size // wrong.size
    return (
        f"element {place} of {a.dtype}{list(a.shape)} is {b.flat[place]!r}, not {a.flat[place]!r}"
    )


def _fresh(code):
    names = {}
    exec(code, names)
    return names


def _compare(source):
    linecache.cache[_FILE] = len(source), None, source.splitlines(True), _FILE
    code = compile(source, _FILE, "exec")
    if "object_calls" in code.co_names:  # Staging is their subject, so few need machine code.
        return compare_objects(_fresh(code), is_compiled=zlib.crc32(source.encode()) % 50 == 0)
    with interpreted():  # So that the reference's datasets owe nothing to machine code.
        names = _fresh(code)
        wanted = _observe(names, names["program"])
    errors = [value for _, value in wanted if isinstance(value, Raised)]
    if odd := [error for error in errors if not error.is_expected]:
        return Verdict(INVALID, odd[0].text)
    compiled = contextlib.nullcontext
    if os.environ.get("RANDOM_PROGRAMS_KERNELS"):
        compiled = functools.partial(kernels_everywhere, joins=len(names["calls"]) % 2 == 0)
    for mode, context in (("interpreter", interpreted), ("machine code", compiled)):
        with context():
            names = _fresh(code)
            try:
                function = tf.function(names["program"]).get_concrete_function(*names["specs"])
            except Exception as error:
                # Tracing may refuse a program, or find that it cannot but fail.
                is_doomed = _raised(error).is_expected and len(errors) == len(names["calls"])
                is_fair = is_doomed or isinstance(error, StagingError)
                return Verdict(REFUSED if is_fair else "tracing failed", _raised(error).text)
            found = _observe(names, function)
        for (label, a), (_, b) in zip(wanted, found, strict=False):
            if difference := _difference(a, b):
                return Verdict(f"{mode} differs", f"{label}: {difference}")
    return Verdict(RAISED if errors else AGREED)


@contextlib.contextmanager
def _runtime_only_on_disk():
    """Random programs never recur, and a planted fault must not outlive its test."""

    def only_runtime(function):
        return lambda key, *rest: function(key, *rest) if "headrace._src.runtime" in key else None

    with mock.patch.multiple(cache, load=only_runtime(cache.load), save=only_runtime(cache.save)):
        yield


def _with_memory_report(source):
    before = checked_memory.report()
    with warnings.catch_warnings(), _runtime_only_on_disk():
        warnings.simplefilter("ignore")
        try:
            verdict = _compare(source)
        except Exception as error:
            verdict = Verdict(INVALID, "".join(traceback.format_exception(error, limit=-4)))
    # Freeing a block that holds a Python object can leave more garbage.
    for generation in (1, 2, 2, 2):
        if checked_memory.report().live_blocks > before.live_blocks:
            gc.collect(generation)
    return verdict, checked_memory.Report(*np.subtract(checked_memory.report(), before).tolist())


def check(source):
    verdict, memory = _with_memory_report(source)
    if memory.overruns or memory.double_frees or memory.writes_after_free:
        return Verdict("memory misused", str(memory))
    if memory.live_blocks > 0 and not verdict.is_failure:
        # A cache may fill once. A leak happens again.
        verdict, memory = _with_memory_report(source)
        if memory.live_blocks > 0:
            return Verdict("memory leaked", str(memory))
    return verdict
