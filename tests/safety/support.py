"""Runs tests that could crash or hang in a process of their own."""

import functools
import gc
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

IS_LONG = os.environ.get("HEADRACE_LONG_TESTS", "0") != "0"


def command(function, *arguments):
    """Calls a function of a test module, or the body of an `isolated` test."""
    module = f"safety.{Path(function.__code__.co_filename).stem}"
    body = f"inspect.unwrap({module}.{function.__name__})"
    program = f"import inspect, {module}; {body}(*{arguments!r})"
    return [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]


def environment(**variables):
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **variables}


def run(function, *arguments, **variables):
    """Gives what it printed, if it succeeds and complains of nothing."""
    done = subprocess.run(
        command(function, *arguments),
        env=environment(**{"HEADRACE_THREADS": "2", **variables}),
        capture_output=True,
        text=True,
        timeout=900 if IS_LONG else 120,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


def isolated(test):
    @functools.wraps(test)
    def in_a_process():
        run(test)

    return in_a_process


def cap_memory(spare):
    """Allows the process only `spare` more bytes of address space."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))


def assert_ctrl_c_stops(action, delay=0.1):
    """Within a second of the CPU's time, as other processes may take any amount of the clock's."""
    sent, clock = [], time.pthread_getcpuclockid(threading.get_ident())

    def press():
        sent.append(time.clock_gettime(clock))
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(delay, press).start()
        action()
    assert time.clock_gettime(clock) - sent[0] < 1


def on_threads(count, action):
    """The results of `action(number)` on threads that start together."""
    results, failures, start = [None] * count, [], threading.Barrier(count)

    def work(number):
        start.wait()
        try:
            results[number] = action(number)
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=[number]) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
    return results


def collect():
    for _ in range(3):  # Freeing a block that holds a Python object can leave more garbage.
        gc.collect()


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's counters")
