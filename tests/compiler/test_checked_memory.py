"""`HEADRACE_CHECK_MEMORY=1` sees each kind of misuse. It is read at import, hence the child."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes
from headrace._src.kernel import jit
from headrace._src.runtime import blocks, bridge
from headrace._src.runtime.checked_memory import report
from headrace._src.runtime.structs import HEADER

def callable_of(kernel, arguments):
    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))(jit.address_of(kernel))

allocate, release = callable_of(blocks.allocate, 3), callable_of(blocks.release, 2)

def show(name, *values):
    print(name, *values, sep=":")

block = allocate(0, 5, 0)
show("fresh", ctypes.string_at(block + HEADER, 5).hex(), *report())
release(0, block)
show("freed", ctypes.string_at(block + HEADER, 5).hex(), *report())
release(0, block)
show("twice", *report())
for name, offset in [("after", HEADER + 5), ("before", -1)]:
    other = allocate(0, 5, 0)
    ctypes.memset(other + offset, 0, 1)
    release(0, other)
    show(name, *report())
ctypes.memset(block + HEADER, 0, 1)
for _ in range(300):
    release(0, allocate(0, 8, 0))
show("late", *report())
"""


@pytest.fixture(scope="module")
def child():
    environment = os.environ | {"HEADRACE_CHECK_MEMORY": "1"}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    "line",
    [
        "fresh:cdcdcdcdcd:1:5:0:0:0",
        "freed:dddddddddd:0:0:0:0:0",
        "twice:0:0:0:1:0",
        "after:0:0:1:1:0",
        "before:0:0:2:1:0",
        "late:0:0:2:1:1",
    ],
)
def test_blocks_are_poisoned_and_misuse_is_counted(child, line):
    assert line in child.stdout.splitlines()


def test_misuse_is_reported_as_it_is_found(child):
    assert child.stderr.count("headrace: compiled code") == 4
