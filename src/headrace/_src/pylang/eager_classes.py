"""The classes that a carried value has eagerly, where compiled code has one for all paths.

An int may be carried as a float, a tuple as a list, and an array or a list as a tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.control import weak_numbers
from headrace._src.control.mixed_values import Text
from headrace._src.control.unset_values import Absent, Perhaps
from headrace._src.core.errors import StagingError
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import explained
from headrace._src.pylang.ledger import INERT, ledger, note_other_classes, other_classes_of
from headrace._src.tensor.box import Tensor

_DEEPEST = 3
_PLAIN = frozenset({bool, int, float, str, list, tuple})


def example_of(value: Any) -> Any:
    """A value of the class that a stand-in is taken to have."""
    if type(value) is weak_numbers.WeakNumber:
        return {"b": False, "i": 0, "f": 0.0}[value._dtype.kind]
    return [] if isinstance(value, StagedSequence) else "" if type(value) is Text else value


def _class_of(value: Any) -> type:
    example = example_of(value)
    return Tensor if isinstance(example, Tensor) else type(example)


def note(source: Any, copy: Any, depth: int = 0) -> None:
    """`copy` has crossed the edge of a block for `source`."""
    source, copy = (x.value if type(x) is Perhaps else x for x in (source, copy))
    if source is copy or source is None or isinstance(source, Absent) or type(copy) in INERT:
        return
    if isinstance(copy, Tensor | StagedSequence | list | tuple):
        note_other_classes(
            copy, (other_classes_of(source) | {_class_of(source)}) - {_class_of(copy)}
        )
    if depth < _DEEPEST and type(source) in (list, tuple) and type(copy) in (list, tuple):
        for pair in zip(source, copy, strict=False):
            note(*pair, depth + 1)


def require_alike(value: Any, classes: Any) -> None:
    """For a test of whether `value` is of one of `classes`."""
    if others := other_classes_of(value):
        if len({issubclass(kind, classes) for kind in (*others, _class_of(value))}) > 1:
            report(value)


def answer(question: Callable[..., bool], /, *args: Any, **kwargs: Any) -> bool:
    """For a function of one value, such as `np.isscalar`, that looks only at its class."""
    found = question(*map(example_of, args), **{k: example_of(x) for k, x in kwargs.items()})
    for value in (*args, *kwargs.values()):
        if any(question(kind()) != found for kind in other_classes_of(value) & _PLAIN):
            report(value)
    return found


def require_attribute(value: Any, name: str) -> None:
    for kind in other_classes_of(value) if not hasattr(type(value), name) else ():
        if hasattr(kind, name) and not hasattr(value, name):
            raise StagingError(
                explained(
                    f"This {kind.__name__} depends on a tensor, so it has become one itself.",
                    f"A tensor has no `{name}`. Use a `tf.` op, or do this inside the branch.",
                )
            )


def report(value: Any) -> None:
    own, other = _class_of(value).__name__, min(kind.__name__ for kind in other_classes_of(value))
    ledger().tell(
        f"This value is of the class {other} on some paths, and is taken for {own} on all.",
        "Give it one class on every path, or use it inside the branch that sets it.",
    )
