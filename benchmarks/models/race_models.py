"""Trains models of everyday size on Headrace and its peers, each in a process of its own.

    race_models.py --peers PEERS/bin/python    # On the CPU. PEERS has tensorflow-cpu, jax, torch.
    race_models.py --against                   # Headrace alone.
    race_models.py --device GPU:0 --against jax torch

A figure is milliseconds a step: the fastest epoch of a contender's faster form, which is either an
epoch per call (`whole`) or a step per call (`stepwise`). In brackets are the seconds of that form's
first epoch, with an empty compile cache. A contender whose first epoch ends at another loss than
the others' gets no time. On an XLA device, each form of Headrace's, fed from the host, is also set
against JAX's faster one, and its lead is that of its slower form. A missing device is a failure.

On a CPU, a share of the peak is the step's arithmetic, counted as the direct method does it, over
what the machine could do in that time. Winograd's convolution does less, so it may pass 100%.
"""

import argparse
import importlib
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import sizes

MODULES = {"jax": "on_jax", "torch": "on_torch"}


def measure_here(contender, model, device):
    if contender == "headrace":
        importlib.import_module("headrace.compat").install()
    module = importlib.import_module(MODULES.get(contender, "on_tensorflow"))
    size = sizes.SIZES[model]["gpu" if "GPU" in device else "cpu"]
    forms = module.prepare(model, size, *sizes.build(model, size), device, contender != "tf-graph")
    figures = {"forms": {}}
    for form, run in forms.items():
        times = []
        while len(times) < 2 or (sum(times[1:]) < 1.5 and len(times) < 20):
            started = time.perf_counter()
            figures.setdefault("loss", run())
            times.append(time.perf_counter() - started)
        figures["forms"][form] = (1e3 * min(times[1:]) / size["steps"], times[0])
    return figures | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


def measure(python, contender, model, device, timeout):
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "HEADRACE_CACHE_DIR": cache}
        command = [python, __file__, model, "--device", device, "--child", contender]
        try:
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"error": f"no answer in {timeout} s"}
    if done.returncode:
        return {"error": done.stderr.strip()[-600:] or f"exit status {done.returncode}"}
    return json.loads(done.stdout.splitlines()[-1])


def race(model, pythons, device, timeout, peak):
    """Prints each contender's figures. Returns Headrace's lead over the fastest peer, or 0."""
    runs = {name: measure(python, name, model, device, timeout) for name, python in pythons.items()}
    losses = [run["loss"] for name, run in runs.items() if "loss" in run and name != "headrace"]
    best = {}
    for name, run in runs.items():
        if "loss" in run and losses:
            if not math.isclose(run["loss"], statistics.median(losses), rel_tol=3e-2):
                run = {"error": f"its loss is {run['loss']}, the peers' {losses}"}
        if "error" in run:
            print(f"{model:10} {name:9} fails: {run['error']}", flush=True)
            continue
        best[name] = min(warm for warm, _ in run["forms"].values())
        cells = (f"{form} {warm:.4g} ({first:.1f})" for form, (warm, first) in run["forms"].items())
        line = f"{model:10} {name:9} {'  '.join(cells)}  {run['megabytes']} MB"
        if peak:
            rate = 1e3 * sizes.flops(model, sizes.SIZES[model]["cpu"]) / best[name]
            line += f"  {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the peak"
        print(line, flush=True)
    ours = best.pop("headrace", None)
    if ours and "jax" in best and not device.startswith("CPU"):
        forms = runs["headrace"]["forms"]
        ratios = (f"{form} {best['jax'] / warm:.2f}" for form, (warm, _) in forms.items())
        print(f"{model:10} speed against JAX over preloaded data: {'  '.join(ratios)}", flush=True)
        ours = max(warm for warm, _ in forms.values())
    return min(best.values()) / ours if ours and best else 0.0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(sizes.SIZES))
    parser.add_argument("--device", default="CPU:0")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--against", nargs="*", default=["tf-graph", "tf-xla", "jax", "torch"])
    parser.add_argument("--lead", type=float, default=0, help="fail under this lead on any model")
    parser.add_argument("--timeout", type=int, default=300)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(measure_here(args.child, args.models[0], args.device)))
        return 0
    pythons = {"headrace": sys.executable} | dict.fromkeys(args.against, args.peers)
    peak = None if "GPU" in args.device else importlib.import_module("peak").flops_per_second()
    if peak:
        print(f"This machine's peak: {peak / 1e9:.0f} GFLOP/s in float32", flush=True)
    leads = {model: race(model, pythons, args.device, args.timeout, peak) for model in args.models}
    if args.against:
        print("best peer / Headrace:", ", ".join(f"{name} {x:.2f}" for name, x in leads.items()))
    return min(leads.values()) < args.lead


if __name__ == "__main__":
    sys.exit(main())
