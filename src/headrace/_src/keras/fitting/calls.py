"""The call of `fit`, `evaluate` or `predict` that this thread is in, and who watches its steps."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras.src.utils.python_utils import is_default

from headrace._src.core.errors import OpError
from headrace._src.core.sites import hide_internal_frames, user_site
from headrace._src.function.modes import settings
from headrace._src.keras.fitting.runner import Runner
from headrace._src.tensor.trace import current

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
        callbacks = self.callbacks
        if isinstance(callbacks, keras.callbacks.CallbackList):
            if type(callbacks) is not keras.callbacks.CallbackList:
                return True
            callbacks = callbacks.callbacks
        names = [f"on_{self.mode}_batch_{edge}" for edge in ("begin", "end")]
        names += ["on_batch_begin", "on_batch_end"] if self.mode == "train" else []
        listed = keras.tree.flatten(callbacks) if callbacks else []
        return not all(_is_idle(callback, name) for callback in listed for name in names)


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
            if isinstance(error, OpError) and call.runner is not None and call.runner.site.line:
                # The code may have been compiled for an earlier call, on another line.
                error.args = (error.message.replace(call.runner.site.quote(), user_site().quote()),)
            hide_internal_frames(error)
            raise
        finally:
            state.call = outer

    return noting
