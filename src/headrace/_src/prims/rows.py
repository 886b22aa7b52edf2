"""What nearly every ragged op needs. Composed, each would cost several loops to compile."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.dtypes import int64
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.prims.kernel_calls import Counted


class _AccumulateLengths(Counted):
    def evaluate(self, xp: Any, count: Any, lengths: Any) -> Any:
        splits = np.zeros(int(count), np.int64)
        np.cumsum(lengths, out=splits[1:])
        is_bad = splits[1:] < splits[:-1]
        if is_bad.any():
            raise InvalidArgumentError(self.error.format(lengths[is_bad][0]))
        return splits


class _LocateValues(Counted):
    def evaluate(self, xp: Any, total: Any, splits: Any) -> Any:
        is_bad = np.append(splits[0] != 0, (splits[1:] < splits[:-1]) | (splits[1:] > total))
        if is_bad.any():
            raise InvalidArgumentError(self.error.format(splits[is_bad][0]))
        rows = np.repeat(np.arange(len(splits) - 1, dtype=np.int64), splits[1:] - splits[:-1])
        return rows, np.arange(total, dtype=np.int64) - splits[rows]


AccumulateLengths = _AccumulateLengths(
    "rows.accumulate_lengths", int64, error="A row of a RaggedTensor cannot have length {}."
)
LocateValues = _LocateValues(
    "rows.locate_values", int64, int64, error="Row splits must rise from 0, and {} does not."
)
