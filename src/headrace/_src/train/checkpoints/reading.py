"""Finding checkpoints, and reading their values without the objects that they came from."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf import text_format

from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DataLossError
from headrace._src.core.sites import public
from headrace._src.formats import bundle, files, gfile, protos

_STATE_FILE = "checkpoint"


def to_path(path: Any) -> str:
    """A str, bytes, path object or string tensor as a str."""
    return files.path_of(path)


@public
def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The directory's list of checkpoints, as a `CheckpointState`, or None if it has none."""
    directory = to_path(checkpoint_dir)
    path = os.path.join(directory, latest_filename or _STATE_FILE)
    if not files.is_file(path):
        return None
    with files.op_errors(f"Cannot read {path}"), files.opened(path) as file:
        text = file.read()
    try:
        state = text_format.Parse(text.decode(), protos.CheckpointState())
        if not state.model_checkpoint_path:
            raise ValueError("it names no checkpoint")
    except (text_format.ParseError, ValueError) as error:
        raise DataLossError(
            f"The list of checkpoints {path} is damaged: {str(error)[:200]}.\n"
            "Delete it, and restore a checkpoint by its own name."
        ) from None
    state.model_checkpoint_path = _within(directory, state.model_checkpoint_path)
    paths = state.all_model_checkpoint_paths
    paths[:] = [_within(directory, name) for name in paths]
    return state


def _within(directory: str, name: str) -> str:
    return name if files.is_url(name) else os.path.join(directory, name)


def _relative(path: str, directory: str) -> str:
    if files.is_url(path) or files.is_url(directory):
        return path.removeprefix(os.path.join(directory, ""))
    return os.path.relpath(path, directory or os.curdir)


def write_state(
    latest: str, timestamps: dict[str, float] | None = None, last_preserved: float = 0.0
) -> None:
    """Replaces the list of checkpoints beside `latest`. Names are relative, so it can be moved."""
    directory, name = os.path.split(latest)
    names = [_relative(path, directory) for path in timestamps or [latest]]
    state = protos.CheckpointState(
        model_checkpoint_path=name,
        all_model_checkpoint_paths=names,
        all_model_checkpoint_timestamps=(timestamps or {}).values(),
        last_preserved_timestamp=last_preserved,
    )
    path = os.path.join(directory, _STATE_FILE)
    with files.op_errors(f"Cannot write {path}"), files.replacing(path) as file:
        file.write(text_format.MessageToString(state).encode())


@public
def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was saved last in a directory, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None or not bundle.exists(state.model_checkpoint_path):
        return None
    return str(state.model_checkpoint_path)


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Gives the latest checkpoint of a directory, and then each later one as it is saved.

    It ends after waiting `timeout` seconds for one, unless `timeout_fn()` is false.
    """
    given, waiting_since = None, time.monotonic()
    while True:
        latest, now = latest_checkpoint(checkpoint_dir), time.monotonic()
        if latest is not None and latest != given:
            yield latest
            time.sleep(max(0, now + min_interval_secs - time.monotonic()))
            given, waiting_since = latest, time.monotonic()
        elif timeout is None or now < waiting_since + timeout:
            time.sleep(1 if timeout is None else min(1, waiting_since + timeout - now))
        elif timeout_fn is None or timeout_fn():
            return
        else:
            waiting_since = now


class CheckpointReader:
    """The values of one checkpoint, by key."""

    def __init__(self, prefix: Any) -> None:
        self._bundle = bundle.BundleReader(to_path(prefix))

    def has_tensor(self, key: str | bytes) -> bool:
        return os.fsdecode(key) in self._bundle

    @public
    def get_tensor(self, key: str | bytes) -> Any:
        """An array, or for rank 0 a NumPy scalar or bytes."""
        return self._bundle.read(os.fsdecode(key))[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: self._bundle.shape(key) for key in self._bundle}

    def get_variable_to_dtype_map(self) -> dict[str, DType | None]:
        """A dtype is None if only TensorFlow has it."""
        return {key: self._bundle.dtype(key) for key in self._bundle}


@public
def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader of the checkpoint with this prefix, or of the latest one in this directory."""
    path = to_path(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if gfile.isdir(path) and not bundle.exists(path) else path
    if prefix is None:
        raise ValueError(f"There is no checkpoint in the directory {path}.")
    return CheckpointReader(prefix)


@public
def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The value under one of the keys that `list_variables` gives."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


@public
def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """A checkpoint's keys and their shapes, sorted by key."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
