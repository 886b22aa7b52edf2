"""Handing a dataset to another framework's training loop."""

from __future__ import annotations

from typing import Any

from headrace._src.core.sites import public
from headrace._src.data.methods.recipe import Recipe


class Exporting(Recipe):
    @public
    def as_torch_dataset(self: Any) -> Any:
        """An `IterableDataset` of torch tensors, which a `DataLoader`'s workers divide."""
        from headrace._src.data.frameworks.torch import TorchDataset

        return TorchDataset(self)

    @public
    def as_keras_dataset(self: Any) -> Any:
        """The batches, as the `x` or the `validation_data` of a Keras 3 model's `fit`."""
        from headrace._src.data.frameworks.keras import KerasDataset

        return KerasDataset(self)
