"""Keras's count of an epoch's steps, which here moves on by many at a time if nobody watches."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import weakref
from collections.abc import Iterator
from typing import Any

import keras
from keras.src.backend.tensorflow.trainer import TFEpochIterator, Trainer
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.tf_dataset_adapter import TFDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from headrace._src.core import trees
from headrace._src.core.specs import TensorSpec
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import INFINITE, Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.stacking import Collect
from headrace._src.distribute.datasets import DistributedDataset
from headrace._src.keras.fitting import calls
from headrace._src.keras.fitting.arrays import ArrayBatches
from headrace._src.keras.fitting.loops import Feed
from headrace._src.keras.fitting.runner import Request, Runner

Span = tuple[int, int, Any]  # The first step, the last, and what Keras hands to its function.
_WEIGHTED: weakref.WeakKeyDictionary[Dataset, Any] = weakref.WeakKeyDictionary()


class Epochs(TFEpochIterator):
    def __init__(self, distribute_strategy: Any = None, *args: Any, **kwargs: Any) -> None:
        if type(kwargs.get("x")) is Dataset and kwargs.get("class_weight"):
            kwargs["x"] = _weighted(kwargs["x"], kwargs.pop("class_weight"))
        EpochIterator.__init__(self, *args, **kwargs)
        self._distribute_strategy = distribute_strategy
        self._is_running = False  # Keras also iterates to find a batch to build the model with.
        adapter, call = self.data_adapter, calls.state.call
        batches = None
        if distribute_strategy and distribute_strategy.num_replicas_in_sync > 1:
            batches = adapter.get_tf_dataset()
            if not isinstance(batches, DistributedDataset):
                batches = distribute_strategy.experimental_distribute_dataset(batches)
        elif type(adapter) is ArrayDataAdapter and call and _has_keras_functions(call.model):
            batches = ArrayBatches.of(adapter, may_borrow=not call.runs_users_callbacks)
        self._distributed_dataset = adapter.get_tf_dataset() if batches is None else batches

    @contextlib.contextmanager
    def catch_stop_iteration(self) -> Iterator[None]:
        self._is_running = True
        try:
            with super().catch_stop_iteration():
                yield
        finally:
            self._is_running = False

    @functools.cached_property
    def _are_even(self) -> bool:
        """A model is tested and used on data of many lengths, so mostly only training counts on it.

        The user's code does too, as it may ask whether the size is static, which TensorFlow's is.
        """
        batches, call = self._distributed_dataset, calls.state.call
        if call is None or (call.mode != "train" and _is_all_keras(call.model)):
            return False
        return batches.are_even if isinstance(batches, ArrayBatches) else _is_even(batches._stage)

    def _enumerate_iterator(self) -> Iterator[Span]:
        spans, call = super()._enumerate_iterator(), calls.state.call
        runner = call.runner if call and self._is_running else None
        batches = self._distributed_dataset
        if not isinstance(batches, ArrayBatches):
            runner = runner if type(batches) is Dataset and _is_dense(batches._structure) else None
        return self._requests(spans, call, runner) if call and runner else spans

    def _requests(self, spans: Iterator[Span], call: calls.Call, runner: Runner) -> Iterator[Span]:
        """A span of Keras's has `steps_per_execution` steps. One of these may have many spans."""
        length, is_watched = self.steps_per_execution, call.is_watched
        feed: Feed | None = None
        for begin, end, iterator in spans:
            if call.runner is not runner:  # A callback has compiled the model again.
                yield begin, end, iterator
                continue
            feed = feed or Feed(iterator)
            # The progress bar times the first step apart from the others.
            if is_watched or call.must_stop or not begin:
                yield begin, end, Request(functools.partial(self._outputs, runner, feed, length))
                continue
            count = int(min(math.ceil(runner.steps_per_call / length), self._spans_left(begin)))
            steps, outputs = runner.run(feed, length, count * length, self._are_even)
            taken = math.ceil(steps / length)
            if taken:
                collections.deque(itertools.islice(spans, taken - 1), maxlen=0)
                yield begin, begin + taken * length - 1, Request(lambda: outputs)  # noqa: B023
            else:
                yield begin, end, Request(_end_of_data)

    def _outputs(self, runner: Runner, feed: Feed, count: int) -> Any:
        steps, outputs = runner.run(feed, count, count, self._are_even)
        return outputs if steps else _end_of_data()

    def _spans_left(self, begin: int) -> float:
        """How many more Keras would give in this epoch, with the one that starts at `begin`."""
        length = self.steps_per_execution
        in_epoch = (self.steps_per_epoch or self._num_batches or math.inf) - begin
        in_data = (self._num_batches or math.inf) - (self._steps_seen - length)
        left = min(in_epoch, in_data)
        return left if left == math.inf else max(1, math.ceil(left / length))


def _weighted(dataset: Dataset, class_weight: Any) -> Dataset:
    """The dataset with Keras's weights. It is kept for the next `fit`, as it takes a trace."""
    key = dict(class_weight), keras.config.floatx()
    if _WEIGHTED.get(dataset, [None])[0] != key:
        _WEIGHTED[dataset] = key, TFDatasetAdapter(dataset, class_weight).get_tf_dataset()
    return _WEIGHTED[dataset][1]


def _end_of_data() -> None:
    raise StopIteration


def _has_keras_functions(model: Any) -> bool:
    """A function of the user's own may want one of TensorFlow's iterators."""
    names = [f"{mode}_function" for mode in ("train", "test", "predict")]
    return all(isinstance(getattr(model, name), Runner | None) for name in names) and all(
        getattr(type(model), f"make_{name}") is getattr(Trainer, f"make_{name}") for name in names
    )


def _is_all_keras(model: Any) -> bool:
    """Whether Keras wrote all of the model's layers, activations, losses and metrics."""
    layers = model._flatten_layers()
    parts = [*layers, getattr(model, "loss", None)]
    parts += [vars(layer).get(name) for layer in layers for name in ("activation", "function")]
    parts += [getattr(model._compile_metrics, f"_user_{x}metrics", None) for x in ("", "weighted_")]
    named = (x for x in keras.tree.flatten(parts) if not isinstance(x, str | None))
    return all(str(getattr(x, "__module__", "")).startswith("keras.src.") for x in named)


def _is_dense(structure: Structure) -> bool:
    specs = trees.flatten(structure.spec)[0]
    return all(type(spec) is TensorSpec and spec.shape.rank is not None for spec in specs)


def _is_even(stage: Stage) -> bool:
    """Whether all batches are likely to have one size. A wrong guess only costs a compilation."""
    sizes = _batch_sizes(stage)
    return len(sizes) == 1 and None not in sizes


def _batch_sizes(stage: Stage) -> set[int | None]:
    """None stands for a size that is not known, or may be short."""
    if not isinstance(stage, Batch | Collect):
        return {size for source in stage.sources for size in _batch_sizes(source)} or {None}
    count, size = stage.source.cardinality(), stage.size
    if type(size) is not int:
        return {None}
    if stage.drop_remainder:
        return {size}
    if type(count) is int and (count == INFINITE or (count > 0 and count % size == 0)):
        return {size}
    return {count if type(count) is int and 0 <= count < size else None}
