"""`tf.compat.v1`: TensorFlow 1's spellings of eager ops. It has no sessions or graphs."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.formats.protos import Event, Summary, SummaryMetadata
    from headrace._src.keras.private.scratch_graphs import (
        placeholder,
        reset_default_graph,
        sparse_placeholder,
    )
    from headrace._src.ops.context import control_dependencies

_namespaces.equip_module(__name__)
