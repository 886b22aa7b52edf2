"""Joins a Ray cluster, or starts one that nothing outside this machine can reach or hear from."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import site
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.worker import _connect_or_shutdown_lock

from headrace._src.core.errors import FailedPreconditionError

_connecting = threading.Lock()
_is_inherited = False


def _after_fork() -> None:
    global _connecting, _is_inherited
    _connecting, _is_inherited = threading.Lock(), ray.is_initialized()


os.register_at_fork(after_in_child=_after_fork)


def session() -> Any:
    """Tells one connection from another, or is None. Without one, most calls of Ray's would start
    a cluster with its own defaults."""
    if _is_inherited or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_job_id(), context.gcs_address


def dispose(actors: list[Any], parcels: list[Any], own_session: Any) -> None:
    """Ends some actors, and empties both lists.

    A timer or the garbage collector calls this, perhaps while the program is in `ray.shutdown` or
    `ray.init`. A call of Ray's would then connect by itself, or use a worker that is half gone. So
    a thread of its own waits for the lock that those two hold.
    """

    def run() -> None:
        with _connect_or_shutdown_lock:
            for actor in actors if session() == own_session else ():
                ray.kill(actor)
            actor = None
            actors.clear()
            parcels.clear()

    if (actors or parcels) and not _is_inherited:
        threading.Thread(target=run, name="headrace-ray", daemon=True).start()


def connect(address: str | None) -> Any:
    """Gives the session. A connection that the program has made itself is used as it is."""
    if _is_inherited:
        raise FailedPreconditionError(
            "A distributed dataset cannot be read in a process that was forked after Ray had "
            'started, since Ray does not survive a fork. Start the process with "spawn".'
        )
    with _connecting:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            if address == "local":
                _start_local()
            else:
                ray.init(address=address)
        elif address not in (None, "auto", "local"):
            _require_connected_to(str(address))
        return session()


def _require_connected_to(address: str) -> None:
    own = str(ray.get_runtime_context().gcs_address)
    # A host has many names, and a `ray://` address is that of another server.
    if "://" not in address and address.rpartition(":")[2] != own.rpartition(":")[2]:
        raise ValueError(
            f"`distribute` was given the address {address}, but this process has joined the Ray "
            f"cluster at {own}, and can be in only one. Call `ray.shutdown()` first."
        )


def _start_local() -> None:
    runtime_env = {"env_vars": {"HOME": os.path.expanduser("~")}}
    # Under `uv run`, Ray would copy the working folder and build the workers a new environment.
    with private_settings(), _constant("RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        # On a TPU machine, Ray would ask the cloud to describe it.
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, runtime_env=runtime_env)


@contextlib.contextmanager
def _constant(name: str, value: bool) -> Iterator[None]:
    """Changes a setting that this process read from the environment when it imported Ray."""
    before = getattr(ray_constants, name)
    setattr(ray_constants, name, value)
    try:
        yield
    finally:
        setattr(ray_constants, name, before)


@contextlib.contextmanager
def private_settings() -> Iterator[None]:
    """Ray nodes that are started in this block listen on loopback, and look nothing up."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name: loopback only, anywhere.
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": _home_with_cluster_file(),
    }
    # Nodes keep to the token that Ray would have used in the real home.
    ensure_token_if_auth_enabled()
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        settings["RAY_AUTH_TOKEN_PATH"] = os.path.expanduser("~/.ray/auth_token")
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        with _constant("ENABLE_RAY_CLUSTER", False):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _home_with_cluster_file() -> str:
    """Even with usage reports off, a head node asks the clouds' metadata servers where it is
    running, unless its home has a file that describes the cluster."""
    home, owner = tempfile.mkdtemp(prefix="headrace-ray-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(home, ignore_errors=True)

    with open(os.path.join(home, "ray_bootstrap_config.yaml"), "w") as file:
        file.write("provider: {type: local}\n")
    return home
