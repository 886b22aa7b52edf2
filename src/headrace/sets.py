"""`tf.sets`: the last axis of a dense or sparse tensor as a set."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.sparse.sets import difference, intersection, size, union

_namespaces.equip_module(__name__)
