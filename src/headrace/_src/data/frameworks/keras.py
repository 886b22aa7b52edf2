"""A dataset as Keras 3's `fit`, `evaluate` and `predict` want it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# Its public `PyDataset` needs a length and random access. Keras takes any adapter in its place.
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters.data_adapter_utils import class_weight_to_sample_weights
from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter

from headrace._src.data.dataset import Dataset


class KerasDataset(GeneratorDataAdapter):
    """Unlike a generator, it starts again for each epoch, and may know its length."""

    def __init__(self, dataset: Dataset, class_weight: Mapping[int, float] | None = None) -> None:
        self.dataset, self.class_weight = dataset, class_weight
        super().__init__(self._batches())
        self.generator = self._batches

    def _batches(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.dataset.as_numpy_iterator():
            batch = batch if isinstance(batch, tuple) else (batch,)
            if self.class_weight is not None:
                if len(batch) != 2:
                    raise ValueError("`class_weight` needs batches of inputs and labels alone.")
                batch += (class_weight_to_sample_weights(batch[1], self.class_weight),)
            yield batch

    @property
    def num_batches(self) -> int | None:
        count = int(self.dataset.cardinality())
        return count if count >= 0 else None


def _passing_class_weight(get_adapter: Callable[..., Any]) -> Callable[..., Any]:
    """Keras hands an adapter back as it is, and would drop the weights in silence."""

    @functools.wraps(get_adapter)
    def get(x: Any, *args: Any, class_weight: Any = None, **kwargs: Any) -> Any:
        if isinstance(x, KerasDataset) and class_weight is not None:
            return KerasDataset(x.dataset, class_weight)
        return get_adapter(x, *args, class_weight=class_weight, **kwargs)

    return get


data_adapters.get_data_adapter = _passing_class_weight(data_adapters.get_data_adapter)
