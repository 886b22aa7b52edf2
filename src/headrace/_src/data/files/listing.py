"""The names of the files that match a pattern."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.formats.file_ops import as_names, matching_files
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check


def no_files(patterns: np.ndarray) -> Exception:
    shown = ", ".join(pattern.decode(errors="backslashreplace") for pattern in patterns)
    return InvalidArgumentError(f"No files matched pattern: {shown}")


def some_matching_files(file_pattern: Any) -> Tensor:
    """Sorted. Raises if there are none."""
    patterns = as_names(file_pattern, "file_pattern")
    names = matching_files(patterns)
    check(shaping.dims_of(names)[0] > 0, no_files, patterns)
    return names
