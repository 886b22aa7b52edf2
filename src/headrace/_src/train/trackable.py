"""What optimizers, metrics, layers and checkpoints share with Modules."""

from __future__ import annotations

import abc
import collections
from typing import Any

from headrace._src.core import delayed_restores


class Guest(abc.ABC):  # noqa: B024
    """Classes are registered here that a checkpoint follows, though TensorFlow's does not.

    Inside a layer they are passed over, so that a model has the same keys as in TensorFlow.
    """


class Trackable:
    """An object whose attributes a checkpoint follows."""

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """TensorFlow's way to add a part, which Keras calls for each that it is about to set."""
        vars(self)[name] = trackable
        return trackable

    def _trackable_children(self, save_type: str = "checkpoint", **options: Any) -> dict[str, Any]:
        """Everything that may be a part, by name."""
        return dict(vars(self))


class AutoTrackable(Trackable):
    """The base of Keras's layers and optimizers. A new part gets the value that waits for it."""

    _self_setattr_tracking = True  # Keras turns it off to hide attributes from TensorFlow.
    _hidden_names: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._self_setattr_tracking:
            vars(self)["_hidden_names"] = self._hidden_names | {name}
        super().__setattr__(name, value)
        if not isinstance(value, int | float | str | None):
            delayed_restores.resume(self)

    def _is_unseen_by_tensorflow(self, name: str) -> bool:
        """TensorFlow's checkpoints also miss what is in Keras's own kinds of list and dict."""
        part = vars(self)[name]
        is_plain = type(part) in (list, dict, collections.OrderedDict)
        return name in self._hidden_names or (isinstance(part, list | dict) and not is_plain)
