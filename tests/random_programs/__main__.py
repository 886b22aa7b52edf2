"""The long mode: `PYTHONPATH=tests python -m random_programs --count 100000 --jobs 4`."""

import argparse
import collections
import contextlib
import queue
import sys
import threading
import time
from pathlib import Path

from random_programs.programs import program_of
from random_programs.shrinking import shrink
from random_programs.worker import Worker


def _options():
    parser = argparse.ArgumentParser("random_programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to check")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes check them")
    parser.add_argument("--size", type=int, default=1, help="2 or more for longer programs")
    parser.add_argument("--focus", choices=["large", "unrolled", "objects"], help="only this kind")
    parser.add_argument("--most-failures", type=int, default=20, help="stop after this many")
    parser.add_argument("--plain-memory", action="store_true", help="use the normal allocator")
    parser.add_argument("--kernels", action="store_true", help="compile as large programs are")
    parser.add_argument("--show", action="store_true", help="print every program and its verdict")
    parser.add_argument("--file", type=Path, help="check a printed program instead")
    return parser.parse_args()


def _work(options, seeds, findings, stop):
    """Puts a seed, a verdict and a source for each program, and then None."""
    try:
        with contextlib.closing(Worker(not options.plain_memory, options.kernels)) as worker:
            for seed in seeds:
                if stop.is_set():
                    break
                program = program_of(seed, options.size, options.focus)
                verdict = worker.check(program.source)
                if verdict.is_failure and verdict.kind != "hung":
                    program, verdict = shrink(program, verdict, worker.check)
                findings.put((seed, verdict, program))
    finally:
        findings.put(None)


def _check_seeds(options):
    seeds = iter(range(options.seed, options.seed + options.count))
    findings, stop, started = queue.Queue(), threading.Event(), time.monotonic()
    for _ in range(options.jobs):
        threading.Thread(target=_work, args=(options, seeds, findings, stop), daemon=True).start()
    counts, failures = collections.Counter(), 0

    def summary():
        kinds = "; ".join(f"{count} {kind}" for kind, count in counts.most_common())
        return f"{counts.total()} programs in {time.monotonic() - started:.0f} s: {kinds}"

    for _ in range(options.jobs):
        for seed, verdict, program in iter(findings.get, None):
            counts[verdict.kind] += 1
            failures += verdict.is_failure
            if verdict.is_failure or options.show:
                heading = f"Seed {seed}: {verdict.kind}. {verdict.detail}".strip().splitlines()
                print(*(f"# {line}" for line in heading), program.source, sep="\n", flush=True)
            if failures >= options.most_failures:
                stop.set()
            if counts.total() % 1000 == 0:
                print(summary(), file=sys.stderr, flush=True)
    print(summary())
    return failures == 0 and counts.total() == options.count


def main():
    options = _options()
    if options.file is None:
        return _check_seeds(options)
    with contextlib.closing(Worker(not options.plain_memory, options.kernels)) as worker:
        verdict = worker.check(options.file.read_text())
    print(f"{verdict.kind}. {verdict.detail}")
    return not verdict.is_failure


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
