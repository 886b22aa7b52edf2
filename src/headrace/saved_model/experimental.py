"""`tf.saved_model.experimental`. Tables are the only resources here."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.lookup.lookup_table import LookupInterface as TrackableResource

_namespaces.equip_module(__name__)
