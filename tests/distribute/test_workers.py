"""Two processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("jax")


def run_workers(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    plain = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    workers = []
    for index in range(2):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        command = [sys.executable, Path(__file__).with_name("worker.py"), *map(str, arguments)]
        environment = plain | {"TF_CONFIG": config, "JAX_PLATFORMS": "cpu"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        workers.append(subprocess.Popen(command, env=environment, **pipes))
    try:
        return [(*worker.communicate(timeout=180), worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def on_one_device():
    rng = np.random.default_rng(0)
    x, y, weight = rng.normal(size=(45, 3)), rng.normal(size=45), np.ones(3)
    for start in range(0, 45, 8):
        errors = x[start : start + 8] @ weight - y[start : start + 8]
        weight -= 0.1 * 2 * errors @ x[start : start + 8] / 8
    return [(errors**2).sum() / 8, *weight]


def test_a_lost_worker_stops_the_other_and_the_run_resumes(tmp_path):
    for step, how in [(2, "killed"), (3, "exits")]:
        (_, message, status), _ = run_workers(tmp_path, step, how)
        assert status == 1 and "Another worker has stopped" in message, message
    for output, errors, status in run_workers(tmp_path):
        assert status == 0, errors
        facts, numbers = json.loads(output.splitlines()[-1])
        assert facts == {"total": 3, "first": 3, "seen": 45, "gathered": [[0, 0], [1], [2]]}
        np.testing.assert_allclose(numbers, on_one_device(), rtol=1e-5)
