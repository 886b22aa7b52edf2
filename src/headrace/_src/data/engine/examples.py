"""Readers whose elements' types lie in the file that they read, when that file's name is staged.

Such a reader calls `recall`. If that raises, `interleave` or `flat_map` calls its function eagerly,
on its first element. The reader then sees a real file and calls `remember`, and the function is
traced again.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from headrace._src.core.errors import StagingError
from headrace._src.core.sites import user_site
from headrace._src.data.engine.user_function import Callback
from headrace._src.tensor.trace import suspended


class NeedsExample(StagingError):
    """A reader has seen no file from which to learn its types."""


class _Learned(threading.local):
    facts: dict[Hashable, Any] | None = None


_learned = _Learned()


def _key(options: Hashable) -> Hashable:
    site = user_site()
    return site.file, site.line, options


def remember(options: Hashable, facts: Any) -> None:
    """`options` tells apart the readers on one line."""
    if _learned.facts is not None:
        _learned.facts.setdefault(_key(options), facts)


def recall(options: Hashable, refusal: str) -> Any:
    try:
        return (_learned.facts or {})[_key(options)]
    except KeyError:
        raise NeedsExample(refusal) from None


def dataset_function(function: Callable[..., Any], source: Any) -> Callback:
    """Traces a function that makes a dataset of each element of `source`."""
    try:
        return Callback(function, source._structure)
    except NeedsExample:
        if type(source._handle._value) is not np.ndarray:
            raise
    outer = _learned.facts
    _learned.facts = {} if outer is None else outer
    try:
        with suspended():
            for element in itertools.islice(source, 1):
                function(*element) if type(element) is tuple else function(element)
        return Callback(function, source._structure)
    finally:
        _learned.facts = outer
