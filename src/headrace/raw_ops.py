"""`tf.raw_ops`: TensorFlow's ops under their names in a graph. They take only keywords."""

import sys as _sys
import typing as _typing

from headrace._src import namespaces as _namespaces


class _RawOps(_namespaces.Namespace):
    """Its names come from the table that also loads SavedModels."""

    def __getattr__(self, name: str) -> _typing.Any:
        if name[:1].isupper():
            calling = _namespaces._load("headrace._src.raw_ops.calling")
            if name in calling.names():
                return vars(self).setdefault(name, calling.raw_op(name))
        return super().__getattr__(name)

    def __dir__(self) -> list[str]:
        calling = _namespaces._load("headrace._src.raw_ops.calling")
        return sorted({*super().__dir__(), *calling.names()})


_sys.modules[__name__].__class__ = _RawOps

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
