"""The float32 arithmetic that this machine can do, from a loop of nothing but multiply-adds."""

import concurrent.futures
import ctypes
import functools
import time

from headrace._src.kernel import jit
from headrace._src.kernel.types import F32, INT, kind_of
from headrace._src.runtime import cpus
from headrace._src.runtime.tiles import register_bits

SUMS = 12  # Enough independent ones to hide the latency.


@functools.cache
def _loop():
    """A function of the number of steps, the flops of a step, and the code to keep loaded."""

    def generate(code):
        lanes = register_bits(code.target) // 32
        with code.define("spin", kind_of(F32), [INT]) as (steps,):
            factor = (1 / steps.to(F32)).splat(lanes)
            sums = [code.variable(factor + number) for number in range(SUMS)]
            with code.loop(steps):
                for total in sums:
                    total.value = factor.intrinsic("fmuladd", total.value, factor)
            code.give(sum(total.value for total in sums).folded(lambda a, b: a + b))
        return 2 * SUMS * lanes

    library = jit.Library(jit.begin("peak arithmetic", generate), ["spin"])
    spin = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int64)(library.addresses["spin"])
    return spin, library.notes, library


def flops_per_second(threads=None, steps=10_000_000, runs=10):
    """The best of some runs, on as many threads as Headrace uses."""
    threads, (spin, flops, _), times = threads or cpus.available(), _loop(), []
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for _ in range(runs):
            started = time.perf_counter()
            list(pool.map(spin, [steps] * threads))
            times.append(time.perf_counter() - started)
    return threads * steps * flops / min(times)


if __name__ == "__main__":
    print(f"{flops_per_second() / 1e9:.0f} GFLOP/s")
