"""Real PyTorch, JAX, Keras and Jupyter. Each runs in a process of its own, as they start threads
and cannot share a process that forks."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "frameworks"


@pytest.mark.parametrize("library", ["torch", "jax", "ipykernel"])
def test_with(library, tmp_path):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    homes = {name: str(tmp_path) for name in ("KERAS_HOME", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    environment = os.environ | homes | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, SCRIPTS / f"with_{library}.py"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.endswith(b"all checked\n")
