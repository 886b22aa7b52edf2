"""`tf.types`."""

from headrace._src import namespaces as _namespaces

_namespaces.equip_module(__name__)
