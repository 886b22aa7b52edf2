"""CheckpointManager: numbered checkpoints in one directory, of which the newest are kept."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from headrace._src.core.sites import public
from headrace._src.formats import bundle
from headrace._src.tensor.trace import current
from headrace._src.train.checkpoints.checkpoint import (
    Checkpoint,
    CheckpointOptions,
    in_program_order,
)
from headrace._src.train.checkpoints.reading import get_checkpoint_state, to_path, write_state

_SECONDS_PER_HOUR = 3600


class CheckpointManager:
    """Saves `checkpoint` in `directory`, and takes over from an earlier manager of it."""

    @public
    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"`max_to_keep` must be positive or None, and is {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`checkpoint_interval` needs a `step_counter`.")
        self.checkpoint = checkpoint
        self.directory = to_path(directory)
        self.checkpoint_interval = checkpoint_interval
        self._prefix = os.path.join(self.directory, checkpoint_name)
        self._max_to_keep = max_to_keep
        self._hours = keep_checkpoint_every_n_hours
        self._step_counter = step_counter
        self._last_step = last_checkpoint_step
        self._init_fn = init_fn
        self._latest: str | None = None
        self._last_preserved = time.time() - 1
        self._timestamps: dict[str, float] = {}  # Of those that may yet be deleted, oldest first.
        state = get_checkpoint_state(self.directory)
        if state is not None:
            self._take_over(state)

    def _take_over(self, state: Any) -> None:
        self._latest = state.model_checkpoint_path
        self._last_preserved = min(state.last_preserved_timestamp, time.time())
        paths, timestamps = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
        # What `Checkpoint.save` lists has no timestamp, and is not a manager's to delete.
        self._timestamps = dict(zip(paths, timestamps, strict=False))

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest checkpoint, or None."""
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints, oldest first, without those that are kept for good."""
        return list(self._timestamps)

    @public
    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> Any:
        """Saves, deletes what is now too old, and returns the prefix.

        Does nothing, and returns None, if `checkpoint_interval` steps have not yet passed.
        """
        return in_program_order(
            lambda number: self._save(number, check_interval, options), checkpoint_number
        )

    def _save(
        self, number: Any, check_interval: bool, options: CheckpointOptions | None
    ) -> str | None:
        step = None
        if self.checkpoint_interval is not None:
            step = int(self._step_counter)
            if self._last_step is not None:
                due = self._last_step + self.checkpoint_interval
                if step == self._last_step or (check_interval and step < due):
                    return None
        path = self.checkpoint._save_numbered(self._prefix, number, self._record)
        self._last_step = step
        if options is not None:
            options._after_write(path)
        return path

    def _record(self, path: str) -> None:
        """Lists a new checkpoint, and only then deletes old ones."""
        timestamps = {other: when for other, when in self._timestamps.items() if other != path}
        timestamps[path] = time.time()
        last_preserved, expired = self._last_preserved, []
        while self._max_to_keep is not None and len(timestamps) > self._max_to_keep:
            oldest = next(iter(timestamps))
            when = timestamps.pop(oldest)
            if self._hours and when - last_preserved >= self._hours * _SECONDS_PER_HOUR:
                last_preserved = when
            else:
                expired.append(oldest)
        write_state(path, timestamps, last_preserved)
        self._latest, self._timestamps, self._last_preserved = path, timestamps, last_preserved
        for prefix in expired:
            # A list that was copied from elsewhere may name that other place's checkpoints.
            if _directory_of(prefix) == _directory_of(path):
                bundle.remove(prefix)

    @public
    def restore_or_initialize(self) -> str | None:
        """Restores the newest checkpoint and returns its prefix. With none, calls `init_fn`."""
        if current.trace is not None:  # Which is the newest is for each run to say.
            return in_program_order(lambda _: self.restore_or_initialize())
        if self._latest is not None:
            self.checkpoint.restore(self._latest)
            if self.checkpoint_interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        """Does nothing, as a save is finished when it returns."""


def _directory_of(prefix: str) -> str:
    return os.path.realpath(os.path.dirname(prefix))
