"""`tf.autodiff`: automatic differentiation."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # It loads on first use.
    from headrace._src.autodiff.forward import ForwardAccumulator
    from headrace._src.autodiff.tape import GradientTape

_namespaces.equip_module(__name__)
