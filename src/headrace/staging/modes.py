"""Whether ops run now or are being traced, and the ways to choose."""

from __future__ import annotations

import contextlib
import dataclasses

from headrace.tensor.trace import current, suspended


@dataclasses.dataclass(slots=True)
class _Settings:
    run_eagerly: bool = False


settings = _Settings()


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function` run as plain Python, for debugging. Datasets stay compiled."""
    settings.run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """The value last given to `run_functions_eagerly`."""
    return settings.run_eagerly


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being traced."""
    return current.trace is None


def inside_function() -> bool:
    """Whether a function is being traced."""
    return current.trace is not None


def init_scope() -> contextlib.AbstractContextManager[None]:
    """A block whose ops run at once, even while tracing, and unseen by any tape."""
    return suspended()
