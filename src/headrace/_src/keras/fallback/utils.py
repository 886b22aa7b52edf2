"""`tf.keras.utils`: the two helpers that a custom training loop commonly uses."""

import random
from typing import Any

import numpy as np

from headrace._src.ops.randomness.stateful import set_seed


def set_random_seed(seed: int) -> None:
    """Seeds Python's `random`, NumPy's global generator and `tf.random`."""
    if not isinstance(seed, int):
        raise ValueError(f"`seed` must be an integer, and is {seed!r}.")
    random.seed(seed)
    np.random.seed(seed)
    set_seed(seed)


def to_categorical(x: Any, num_classes: int | None = None) -> np.ndarray:
    """Class numbers as a one-hot NumPy array. A last axis of length 1 is dropped first."""
    labels = np.asarray(x).astype(np.int64)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    count = num_classes or int(labels.max()) + 1
    if labels.size and not 0 <= labels.min() <= labels.max() < count:
        raise ValueError(f"Class numbers must be from 0 to {count - 1}.")
    return (labels[..., None] == np.arange(count)).astype(np.float64)
