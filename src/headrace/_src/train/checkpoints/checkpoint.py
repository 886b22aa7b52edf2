"""Checkpoint: saves and restores everything that can be reached from some named objects."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import delayed_restores, dtypes
from headrace._src.core.sites import public
from headrace._src.formats import bundle
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.tensor.box import Operand
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current, suspended
from headrace._src.tensor.variable import Variable
from headrace._src.train.checkpoints import objects, saved_graph
from headrace._src.train.checkpoints.reading import to_path, write_state
from headrace._src.train.checkpoints.restoring import Restoration
from headrace._src.train.trackable import Trackable


def in_program_order(action: Callable[[Any], str | None], argument: Any = None) -> Any:
    """Runs `action(argument)` now or, while tracing, whenever the compiled code gets here.

    The path that it returns is then a string tensor, which is empty for None.
    """
    if current.trace is None:
        with suspended():
            return action(argument)

    def run(*arrays: Any) -> list[Any]:
        path = action(arrays[0][()] if arrays else argument)
        return [object_scalar((path or "").encode())]

    operands = [convert(argument)] if isinstance(argument, Operand) else []
    return host_call(run, operands, [TensorType(dtypes.string, ())])[0]


def _prefix_of(path: str) -> str:
    """A SavedModel keeps a checkpoint in its folder."""
    inner = os.path.join(path, "variables", "variables")
    return inner if not bundle.exists(path) and bundle.exists(inner) else path


class CheckpointOptions:
    """Only the callbacks have an effect: there is one device and one shard, saves block, and
    optimizers keep no slots apart from their attributes."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: Any = None,
    ) -> None:
        self.experimental_io_device = experimental_io_device
        self.enable_async = enable_async or experimental_enable_async_checkpoint
        self.experimental_write_callbacks = experimental_write_callbacks

    def _after_write(self, path: str) -> None:
        for callback in self.experimental_write_callbacks or ():
            callback(*([path] if inspect.signature(callback).parameters else []))


class LoadStatus:
    """What a restore has matched so far. Each method returns the status."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._restoration: Restoration | None = None

    def _require(self, *checks: Callable[[Restoration, list[Any]], None]) -> LoadStatus:
        def run(_: None) -> None:
            if self._restoration is None:
                raise AssertionError("Nothing was restored, as the checkpoint's path was None.")
            delayed_restores.resume_watchers()
            for check in checks:
                check(self._restoration, self._checkpoint._roots())

        in_program_order(run)
        return self

    @public
    def assert_consumed(self) -> LoadStatus:
        """Raises AssertionError unless every saved value was used and every object restored."""
        return self._require(Restoration.require_all_restored, Restoration.require_all_used)

    @public
    def assert_existing_objects_matched(self) -> LoadStatus:
        """Raises AssertionError unless every object that exists by now was restored."""
        return self._require(Restoration.require_all_restored)

    @public
    def assert_nontrivial_match(self) -> LoadStatus:
        """Raises AssertionError if no value but the save counter was restored."""
        return self._require(Restoration.require_any_used)

    def expect_partial(self) -> LoadStatus:
        """Does nothing, as an incomplete restore never warns."""
        return self


class Checkpoint(Trackable):
    """A group of named objects. Those of `root` are saved as if they were its own."""

    @public
    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        named = kwargs if root is None else {"root": root, **kwargs}
        for name, value in sorted(named.items()):
            if not objects.is_trackable(value):
                raise ValueError(
                    f"`{name}` cannot be saved in a checkpoint, as it is a {type(value).__name__}. "
                    "Use a Variable, a Module, an optimizer, a metric, a generator, a table, "
                    "an iterator, a dataset, or a list or dict of those."
                )
            if name == saved_graph.SAVE_COUNTER:
                vars(self)[name] = value
            else:
                setattr(self, name, value)
        for name, child in objects.children_of(root).items():
            if kwargs.get(name, child) is not child:
                raise ValueError(f"`{name}` is already the name of another object in `root`.")

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        delayed_restores.resume(self)

    def _roots(self) -> list[Any]:
        return [self, vars(self)["root"]] if "root" in vars(self) else [self]

    @property
    def save_counter(self) -> Variable:
        """How many times `save` has been called, in this run and those that it restored."""
        for root in self._roots():
            found = objects.children_of(root).get(saved_graph.SAVE_COUNTER)
            if found is not None:
                return found
        with suspended():
            counter = Variable(0, trainable=False, name="save_counter", dtype=dtypes.int64)
        vars(self)[saved_graph.SAVE_COUNTER] = counter
        delayed_restores.resume(self)
        return counter

    @public
    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Writes a checkpoint with exactly this prefix, and neither counts nor lists it."""

        def run(prefix: Any) -> str:
            path = to_path(prefix)
            self._write(path)
            if options is not None:
                options._after_write(path)
            return path

        return in_program_order(run, file_prefix)

    def _write(self, path: str) -> None:
        bundle.write(path, saved_graph.serialize(self._roots()))

    @public
    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Writes `file_prefix-N`, makes it the directory's latest checkpoint, and returns it."""

        def run(prefix: Any) -> str:
            path = self._save_numbered(to_path(prefix), None, write_state)
            if options is not None:
                options._after_write(path)
            return path

        return in_program_order(run, file_prefix)

    def _save_numbered(self, prefix: str, number: Any, record: Callable[[str], None]) -> str:
        counter = self.save_counter
        path = f"{prefix}-{int(counter) + 1 if number is None else int(number)}"
        counter.assign_add(1)
        try:
            self._write(path)
            record(path)
        except BaseException:
            counter.assign_sub(1)
            raise
        return path

    @public
    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restores what `write` wrote, or the Variables of a SavedModel from its folder.

        A checkpoint that is refused changes nothing.
        """
        status = LoadStatus(self)

        def run(path: Any) -> None:
            if path is not None:
                restoration = Restoration(saved_graph.load(_prefix_of(to_path(path))))
                restoration.restore(self._roots())
                status._restoration = restoration

        in_program_order(run, save_path)
        return status

    @public
    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restores what `save` wrote, with its counter. A path of None restores nothing."""
        _ = self.save_counter  # Reading it makes it.
        return self.read(save_path, options)

    def sync(self) -> None:
        """Does nothing, as a save is finished when it returns."""
