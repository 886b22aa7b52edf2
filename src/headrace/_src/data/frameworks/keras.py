"""A dataset as Keras 3's `fit`, `evaluate` and `predict` want it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

# Its public `PyDataset` needs a length and random access. Keras takes any adapter in its place.
from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter

from headrace._src.data.dataset import Dataset


class KerasDataset(GeneratorDataAdapter):
    """Unlike a generator, it starts again for each epoch, and may know its length."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        super().__init__(self._batches())
        self.generator = self._batches

    def _batches(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.dataset.as_numpy_iterator():
            yield batch if isinstance(batch, tuple) else (batch,)

    @property
    def num_batches(self) -> int | None:
        count = int(self.dataset.cardinality())
        return count if count >= 0 else None
