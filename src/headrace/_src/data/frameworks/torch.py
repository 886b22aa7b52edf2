"""A dataset as PyTorch's `DataLoader` wants it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from headrace._src.core import dtypes, trees
from headrace._src.data.dataset import Dataset
from headrace._src.data.frameworks.shares import share_of
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.tensor import random_keys


class TorchDataset(torch.utils.data.IterableDataset):
    """Gives torch tensors. Each worker of a `DataLoader` gives its own share of the elements."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._passes = 0

    def __iter__(self) -> Iterator[Any]:
        dataset, worker = self.dataset, torch.utils.data.get_worker_info()
        if worker is not None:
            # Workers start from one copy of the dataset in every epoch. The loader's seed is new
            # each time and the same in them all, so they agree on a new order.
            self._passes += 1
            _reseed(dataset, (worker.seed - worker.id + self._passes) % 2**62)
            dataset = share_of(dataset, worker.num_workers, worker.id)
        return (trees.map_leaves(_to_torch, x, False) for x in dataset.as_numpy_iterator())

    def __len__(self) -> int:
        return len(self.dataset)


def _reseed(dataset: Dataset, seed: int) -> None:
    random_keys.reseed_process(seed)
    for cells in Catalog(dataset._handle._concrete("a dataset").item()).epochs:
        cells.store(1, np.array(seed, np.int64))


def _to_torch(leaf: Any) -> Any:
    """Strings stay bytes, in lists."""
    if not isinstance(leaf, np.ndarray | np.generic):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.hasobject:
        return array.tolist()
    if dtypes.as_dtype(array.dtype) is dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
