"""Whether ops run now or are being traced, and the ways to choose."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from headrace._src.tensor.trace import current, suspended


@dataclasses.dataclass(slots=True)
class _Settings:
    run_eagerly: bool = False
    # The last of these makes each call from Python, as `detour(function, args, kwargs)`.
    detours: dict[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
    is_diverted: bool = False  # By either of them, so that a plain call tests one flag.

    def set_detour(self, name: str, detour: Callable[..., Any] | None) -> None:
        others = {key: other for key, other in self.detours.items() if key != name}
        self.detours = others | ({name: detour} if detour else {})
        self.is_diverted = self.run_eagerly or bool(self.detours)


settings = _Settings()


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function` run as plain Python, for debugging. Datasets stay compiled."""
    settings.run_eagerly = bool(run_eagerly)
    settings.is_diverted = settings.run_eagerly or bool(settings.detours)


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
