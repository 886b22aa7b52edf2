"""Times the workloads on Headrace beside its peers, each in a process of its own.

    race.py --peers PYTHON --output results.json    # PYTHON has the peers installed
    race.py --scale 10 python_loader                # Headrace alone

A contender that raises, or returns another result, gets no time.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from contender import agree, rival, runs_it_unchanged

HERE = Path(__file__).resolve().parent
OTHERS = ("tf-graph", "tf-xla", "jax", "grain", "torch", "limit")
LIBRARIES = "headrace numpy llvmlite tensorflow-cpu keras jax numba grain torch".split()


def launch(python, contender, workload, scale, cache):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "HEADRACE_CACHE_DIR": cache}
        command = [python, HERE / "contender.py", contender, workload, str(scale), folder]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        return {"error": done.stderr.strip()[-2000:] or f"exit status {done.returncode}"}
    return json.loads(done.stdout.splitlines()[-1])


def measure(python, contender, workload, scale):
    """Headrace runs twice: with an empty compile cache, and with the one that this leaves."""
    with tempfile.TemporaryDirectory() as cache:
        figures = launch(python, contender, workload, scale, cache)
        if contender == "headrace" and "error" not in figures:
            again = launch(python, contender, workload, scale, cache)
            return again if "error" in again else figures | {"cached": again["first"]}
    return figures


def best_of(runs):
    times = [key for key in ("first", "cached", "warm", "peak") if key in runs[0]]
    return runs[0] | {key: min(run[key] for run in runs) for key in times}


def race(workload, pythons, scale, rounds):
    """Each contender's best figures, or its error."""
    runs = {
        name: [] for name in pythons if runs_it_unchanged(name, workload) or rival(name, workload)
    }
    errors = {}
    for _ in range(rounds):
        for name in (name for name in runs if name not in errors):
            run = measure(pythons[name], name, workload, scale)
            if "error" in run:
                errors[name] = run
            runs[name].append(run)
    best = {name: errors.get(name) or best_of(runs[name]) for name in runs}
    expected = best["headrace"].get("expected") or best.get("tf-graph", {}).get("result")
    for name, run in best.items():
        if expected and "result" in run and not agree(run["result"], expected):
            best[name] = {"error": f"returned {run['result']}, expected {expected}"}
    return best


def versions(python):
    script = (
        "import importlib.metadata as m, json;"
        "print(json.dumps({d.name.replace('_', '-'): d.version for d in m.distributions()}))"
    )
    found = json.loads(subprocess.check_output([python, "-c", script]))
    return {name: found[name] for name in LIBRARIES if name in found}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help="names of files in workloads/; default: all")
    parser.add_argument("--peers", help="a Python that has the peers")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--output", type=Path, help="where to write the figures, as JSON")
    options = parser.parse_args()
    known = {path.stem: path for path in sorted((HERE / "workloads").rglob("*.py"))}
    if unknown := set(options.workloads) - known.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    pythons = {"headrace": sys.executable}
    pythons |= dict.fromkeys(OTHERS, options.peers) if options.peers else {}
    results = {}
    for name in options.workloads or known:
        results[name] = race(known[name], pythons, options.scale, options.rounds)
        cells = [
            f"{who} {run['warm'] * 1e3:.3g} ms ({run['first'] * 1e3:.0f}, {run['peak'] >> 20} MB)"
            if "warm" in run
            else f"{who} fails"
            for who, run in results[name].items()
        ]
        print(f"{name}: {'; '.join(cells)}", flush=True)
        print(results[name]["headrace"].get("error", ""), end="", file=sys.stderr)
    if options.output:
        libraries = {k: v for python in (options.peers, sys.executable) if python
                     for k, v in versions(python).items()}  # fmt: skip
        setting = {"python": platform.python_version(), "cpus": os.cpu_count(), **libraries}
        options.output.write_text(json.dumps({"setting": setting, "results": results}, indent=1))
    return any("error" in runs["headrace"] for runs in results.values())


if __name__ == "__main__":
    sys.exit(main())
