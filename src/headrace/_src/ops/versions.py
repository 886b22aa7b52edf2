"""How a dense op names its version for ragged or sparse tensors: `@public(ragged=...)`.

Those versions are built from the dense ops, and few programs need them. So `ragged_ops` and
`sparse_ops` stand for their packages, and import a module when one of its functions is called.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from headrace._src.containers import dispatch
from headrace._src.core import trees
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import Version


class _Deferred:
    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> _Deferred:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Deferred(f"{self._path}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module, _, name = self._path.rpartition(".")
        return getattr(importlib.import_module(module), name)(*args, **kwargs)


ragged_ops = _Deferred(f"{__package__}.ragged")
sparse_ops = _Deferred(f"{__package__}.sparse")

# For ops on each element, by how many of their first parameters are broadcast together.
UNARY: Version = functools.partial(ragged_ops.derived.broadcasting, 1)
BINARY: Version = functools.partial(ragged_ops.derived.broadcasting, 2)
TERNARY: Version = functools.partial(ragged_ops.derived.broadcasting, 3)
# The ternary ones, such as `clip_by_value`, count as unary for an ExtensionType.
for _version, _count in ((UNARY, 1), (BINARY, 2), (TERNARY, 1)):
    vars(_version)["for_extension_types"] = functools.partial(dispatch.elementwise, _count)
KEEPS_ZEROS: Version = sparse_ops.derived.on_values


def instead(version: Callable[..., Any]) -> Version:
    """For a version that takes the same arguments as the dense op, and has no use for that op."""
    return lambda op, /, *args, **kwargs: version(*args, **kwargs)


def finder_of(kind: type) -> Callable[[Any], bool]:
    """A test for arguments that hold a `kind`, as one of them or in a list of staged length."""

    def holds(value: Any) -> bool:
        if isinstance(value, StagedSequence):
            return getattr(value._layout().element, "kind", None) is kind
        return isinstance(value, kind)

    return lambda arguments: any(map(holds, trees.flatten(arguments, composites=False)[0]))
