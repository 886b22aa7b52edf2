"""Headrace compiles `tf.function`, `tf.Variable` and `tf.data` programs to machine code."""

import typing as _typing

from headrace._src import import_hooks as _import_hooks
from headrace._src import namespaces as _namespaces
from headrace._src import released_modules as _released_modules
from headrace._src import wiring as _wiring
from headrace._src.core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from headrace._src.core.dtypes import bool_ as bool
from headrace._src.core.version import VERSION as __version__

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace import (
        audio,
        autodiff,
        autograph,
        bitwise,
        compat,
        config,
        data,
        debugging,
        distribute,
        dtypes,
        errors,
        experimental,
        image,
        io,
        keras,
        linalg,
        lookup,
        math,
        nest,
        nn,
        profiler,
        quantization,
        ragged,
        random,
        sets,
        signal,
        sparse,
        strings,
        summary,
        test,
        tpu,
        train,
        version,
        xla,
    )
    from headrace._src.autodiff.custom import custom_gradient, grad_pass_through, recompute_grad
    from headrace._src.autodiff.indexed_slices import IndexedSlices, IndexedSlicesSpec
    from headrace._src.autodiff.overrides import stop_gradient
    from headrace._src.autodiff.symbolic import gradients, hessians
    from headrace._src.autodiff.tape import GradientTape, UnconnectedGradients
    from headrace._src.containers.module import Module
    from headrace._src.containers.optional import OptionalSpec
    from headrace._src.containers.tensor_array import TensorArray, TensorArraySpec
    from headrace._src.control.branches import cond
    from headrace._src.control.loops import while_loop
    from headrace._src.core.device_facts import DeviceSpec
    from headrace._src.core.devices import device
    from headrace._src.core.names import get_current_name_scope, name_scope
    from headrace._src.core.shapes import TensorShape
    from headrace._src.core.specs import TensorSpec, TypeSpec, type_spec_from_value
    from headrace._src.formats.tensor_protos import make_ndarray, make_tensor_proto
    from headrace._src.function.decorator import function
    from headrace._src.function.modes import executing_eagerly, init_scope, inside_function
    from headrace._src.ops.assertions import Assert, assert_equal, assert_greater, assert_less
    from headrace._src.ops.callbacks import numpy_function, py_function
    from headrace._src.ops.casting import bitcast, saturate_cast
    from headrace._src.ops.clipping import clip_by_global_norm, clip_by_norm
    from headrace._src.ops.complex_parts import complex
    from headrace._src.ops.context import (
        control_dependencies,
        get_logger,
        get_static_value,
        group,
        is_tensor,
        no_op,
        timestamp,
    )
    from headrace._src.ops.counting import histogram_fixed_width, histogram_fixed_width_bins
    from headrace._src.ops.creation import (
        cast,
        constant,
        convert_to_tensor,
        eye,
        fill,
        identity,
        identity_n,
        linspace,
        one_hot,
        ones,
        ones_like,
        range,
        zeros,
        zeros_like,
    )
    from headrace._src.ops.cumulative import cumsum
    from headrace._src.ops.elementwise import (
        abs,
        add,
        add_n,
        clip_by_value,
        divide,
        floor,
        maximum,
        minimum,
        multiply,
        negative,
        pow,
        realdiv,
        round,
        scalar_mul,
        sign,
        sqrt,
        square,
        subtract,
        truediv,
        truncatediv,
        truncatemod,
    )
    from headrace._src.ops.indexing import (
        boolean_mask,
        gather,
        gather_nd,
        sequence_mask,
        slice,
        strided_slice,
        unravel_index,
        where,
    )
    from headrace._src.ops.joining import concat, meshgrid, pad, repeat, split, stack, tile, unstack
    from headrace._src.ops.linear.general import eig, eigvals
    from headrace._src.ops.linear.general import sqrtm as matrix_square_root
    from headrace._src.ops.logic import (
        equal,
        greater,
        greater_equal,
        less,
        less_equal,
        logical_and,
        logical_not,
        logical_or,
        not_equal,
    )
    from headrace._src.ops.ordering import guarantee_const, is_symbolic_tensor, tuple
    from headrace._src.ops.printing import print
    from headrace._src.ops.ragged import RaggedTensor, RaggedTensorSpec
    from headrace._src.ops.reductions import (
        argmax,
        argmin,
        reduce_all,
        reduce_any,
        reduce_logsumexp,
        reduce_max,
        reduce_mean,
        reduce_min,
        reduce_prod,
        reduce_sum,
    )
    from headrace._src.ops.reordering import (
        batch_to_space,
        required_space_to_batch_paddings,
        reverse,
        reverse_sequence,
        roll,
        space_to_batch,
    )
    from headrace._src.ops.reordering import space_to_batch as space_to_batch_nd
    from headrace._src.ops.scattering import (
        dynamic_partition,
        dynamic_stitch,
        scatter_nd,
        tensor_scatter_nd_add,
        tensor_scatter_nd_max,
        tensor_scatter_nd_min,
        tensor_scatter_nd_sub,
        tensor_scatter_nd_update,
    )
    from headrace._src.ops.sequences import foldl, foldr, map_fn, scan, vectorized_map
    from headrace._src.ops.shapes import (
        broadcast_dynamic_shape,
        broadcast_static_shape,
        broadcast_to,
        ensure_shape,
        expand_dims,
        rank,
        reshape,
        shape,
        shape_n,
        size,
        squeeze,
        transpose,
    )
    from headrace._src.ops.sorting import argsort, searchsorted, sort, unique, unique_with_counts
    from headrace._src.ops.sparse import SparseTensor, SparseTensorSpec
    from headrace._src.ops.sparse.sets import edit_distance
    from headrace._src.ops.switches import case, switch_case
    from headrace._src.ops.text.fingerprints import fingerprint
    from headrace._src.ops.text.numerals import as_string
    from headrace._src.ops.transcendental import (
        acos,
        acosh,
        asin,
        asinh,
        atan,
        atan2,
        atanh,
        cos,
        cosh,
        exp,
        sigmoid,
        sin,
        sinh,
        tan,
        tanh,
    )
    from headrace._src.ops.type_assertions import assert_rank
    from headrace._src.tensor.box import Tensor
    from headrace._src.tensor.conversion import register_tensor_conversion_function
    from headrace._src.tensor.variable import Variable
    from headrace._src.tensor.variable_attributes import (
        VariableAggregation,
        VariableSynchronization,
    )
    from headrace._src.tensor.variable_creators import variable_creator_scope
    from headrace._src.tools.profiling.profile import Profile, profile
    from headrace._src.train.plain_initializers import (
        constant_initializer,
        ones_initializer,
        random_normal_initializer,
        random_uniform_initializer,
        zeros_initializer,
    )
    from headrace._src.version_1.ops import enable_v2_behavior
    from headrace.linalg import einsum, matmul, norm, tensordot

half, double = float16, float64
newaxis = None

_wiring.connect()
_released_modules.install()
_import_hooks.install()
_namespaces.equip_module(__name__)
