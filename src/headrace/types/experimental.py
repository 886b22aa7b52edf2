"""`tf.types.experimental`: classes for `isinstance` and for annotations."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.saved_model.tracking import ConcreteFunction, PolymorphicFunction
    from headrace._src.saved_model.tracking import PolymorphicFunction as GenericFunction

_namespaces.equip_module(__name__)
