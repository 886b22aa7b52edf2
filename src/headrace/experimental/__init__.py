"""`tf.experimental`."""

import typing as _typing

from headrace._src import namespaces as _namespaces
from headrace._src.containers.optional import Optional

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.containers.dispatch import (
        dispatch_for_api,
        dispatch_for_binary_elementwise_apis,
        dispatch_for_unary_elementwise_apis,
    )
    from headrace._src.containers.extension_types import (
        BatchableExtensionType,
        ExtensionType,
        ExtensionTypeSpec,
    )
    from headrace._src.ops.ragged.row_partition import RowPartition
    from headrace._src.ops.ragged.shape import DynamicRaggedShape

_namespaces.equip_module(__name__)
