"""The call of `fit`, `evaluate` or `predict` that this thread is in, and who watches its steps."""

from __future__ import annotations

import functools
import inspect
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras.src.utils.python_utils import is_default

from headrace._src.core.errors import OpError
from headrace._src.core.sites import user_site
from headrace._src.function.modes import settings
from headrace._src.keras import tracebacks
from headrace._src.keras.fitting.runner import Runner
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.trace import current

_QUOTE = re.compile(r"^  .+, line \d+", re.MULTILINE)
_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}
# Keras's callbacks that have batch hooks, and when those can do without seeing each step.
_IDLE_WHEN: dict[type, Callable[[Any], bool]] = {
    keras.callbacks.ProgbarLogger: lambda callback: True,
    keras.callbacks.ModelCheckpoint: lambda callback: callback.save_freq == "epoch",
    keras.callbacks.BackupAndRestore: lambda callback: callback.save_freq == "epoch",
    keras.callbacks.TensorBoard: lambda callback: (
        callback.update_freq == "epoch" and not callback._should_trace
    ),
}


class Call(NamedTuple):
    model: Any
    mode: str  # "train", "test" or "predict".
    callbacks: Any

    @property
    def runner(self) -> Runner | None:
        """The model's function for this mode, if that is ours and may compile."""
        function = getattr(self.model, f"{self.mode}_function", None)
        return function if isinstance(function, Runner) and not _runs_as_python() else None

    @property
    def must_stop(self) -> bool:
        return bool(getattr(self.model, _STOP_FLAGS[self.mode], False))

    @property
    def is_watched(self) -> bool:
        """Whether a callback could tell one long step from many."""
        names = [f"on_{self.mode}_batch_{edge}" for edge in ("begin", "end")]
        names += ["on_batch_begin", "on_batch_end"] if self.mode == "train" else []
        return not all(_is_idle(callback, name) for callback in self._listed for name in names)

    @property
    def runs_users_callbacks(self) -> bool:
        return any(
            type(callback) is keras.callbacks.LambdaCallback or is_users_class(type(callback))
            for callback in self._listed
        )

    @property
    def _listed(self) -> list[Any]:
        """A subclass of `CallbackList` counts as one callback, which has every hook."""
        if type(self.callbacks) is keras.callbacks.CallbackList:
            return self.callbacks.callbacks
        return keras.tree.flatten(self.callbacks) if self.callbacks else []


def _runs_as_python() -> bool:
    return settings.run_eagerly or "comparison" in settings.detours or current.trace is not None


def _is_idle(callback: Any, name: str) -> bool:
    hook = getattr(callback, name, None)
    function = getattr(hook, "__func__", None)
    return is_default(hook) or any(
        function is getattr(cls, name) and is_idle(callback) for cls, is_idle in _IDLE_WHEN.items()
    )


class _State(threading.local):
    call: Call | None = None


state = _State()


def noted(method: Callable[..., Any], mode: str) -> Callable[..., Any]:
    """`method`, during which `state.call` describes it."""
    place = list(inspect.signature(method).parameters).index("callbacks") - 1

    @functools.wraps(method)
    def noting(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        callbacks = args[place] if len(args) > place else kwargs.get("callbacks")
        call = Call(model, mode, callbacks)
        outer, state.call = state.call, call
        try:
            return method(model, *args, **kwargs)
        except Exception as error:
            _point_at_the_user(error, call)
            raise
        finally:
            state.call = outer

    return noting


def _point_at_the_user(error: Exception, call: Call) -> None:
    """Leaves only the user's frames. If there are none, the message quotes this call's line."""
    tracebacks.shorten(error)
    if error.__traceback__ is None and [*map(type, error.args)] == [str]:
        text, here = error.args[0], user_site().quote()
        if call.runner is not None:  # Its code may have been compiled for a call on another line.
            text = text.replace(call.runner.site.quote(), here)
        if isinstance(error, OpError | TypeError | ValueError):
            error.args = (text if _QUOTE.search(text) else f"{text}\n{here}",)
