"""`tf.compat.v1`: TensorFlow 1's spellings of eager ops. It has no sessions or graphs."""

import typing as _typing

from headrace._src import namespaces as _namespaces
from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.dimensions import Dimension, dimension_at_index, dimension_value
from headrace._src.version_1.initializers import (
    constant_initializer,
    ones_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
    zeros_initializer,
)
from headrace._src.version_1.ops import (
    assign,
    assign_add,
    assign_sub,
    batch_gather,
    cond,
    div,
    enable_eager_execution,
    enable_v2_behavior,
    name_scope,
    py_func,
    scatter_add,
    scatter_div,
    scatter_max,
    scatter_min,
    scatter_mul,
    scatter_nd_add,
    scatter_nd_sub,
    scatter_nd_update,
    scatter_sub,
    scatter_update,
    setdiff1d,
    space_to_batch,
    sparse_to_dense,
    string_split,
    to_bfloat16,
    to_complex64,
    to_complex128,
    to_double,
    to_float,
    to_int32,
    to_int64,
    where,
    while_loop,
)

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.formats.protos import Event, Summary, SummaryMetadata
    from headrace._src.keras.private.scratch_graphs import (
        placeholder,
        reset_default_graph,
        sparse_placeholder,
    )

__getattr__, __dir__ = _lookup.hooks(globals())
_namespaces.equip_module(__name__)
