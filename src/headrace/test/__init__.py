"""`tf.test`: test cases, and questions about the machine."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.core.device_facts import (
        gpu_device_name,
        is_built_with_cuda,
        is_built_with_gpu_support,
        is_built_with_rocm,
        is_built_with_xla,
        is_gpu_available,
    )
    from headrace._src.testing.cases import TestCase, main
    from headrace._src.testing.gradients import compute_gradient
    from headrace.test import experimental

_namespaces.equip_module(__name__)
