"""`tf.math`: elementwise functions, reductions and segments."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.complex_parts import angle, conj, imag, real
    from headrace._src.ops.counting import bincount, confusion_matrix
    from headrace._src.ops.cumulative import cumprod, cumsum, cumulative_logsumexp
    from headrace._src.ops.elementwise import (
        abs,
        add,
        add_n,
        ceil,
        divide,
        divide_no_nan,
        floor,
        floordiv,
        floormod,
        maximum,
        minimum,
        multiply,
        multiply_no_nan,
        negative,
        polyval,
        pow,
        reciprocal,
        reciprocal_no_nan,
        rint,
        round,
        rsqrt,
        scalar_mul,
        sign,
        sqrt,
        square,
        squared_difference,
        subtract,
        truediv,
        xdivy,
    )
    from headrace._src.ops.elementwise import floormod as mod
    from headrace._src.ops.higher_functions import (
        bessel_i0,
        bessel_i0e,
        bessel_i1,
        bessel_i1e,
        betainc,
        igamma,
        igammac,
        nextafter,
        polygamma,
        zeta,
    )
    from headrace._src.ops.linear.norms import l2_normalize
    from headrace._src.ops.logic import (
        equal,
        greater,
        greater_equal,
        is_finite,
        is_inf,
        is_nan,
        less,
        less_equal,
        logical_and,
        logical_not,
        logical_or,
        logical_xor,
        not_equal,
    )
    from headrace._src.ops.neural.activations import log_softmax, softmax, softplus, softsign
    from headrace._src.ops.neural.losses import in_top_k
    from headrace._src.ops.randomness.sobol import sobol_sample
    from headrace._src.ops.reductions import (
        argmax,
        argmin,
        count_nonzero,
        reduce_all,
        reduce_any,
        reduce_euclidean_norm,
        reduce_logsumexp,
        reduce_max,
        reduce_mean,
        reduce_min,
        reduce_prod,
        reduce_std,
        reduce_sum,
        reduce_variance,
        zero_fraction,
    )
    from headrace._src.ops.segments import (
        segment_max,
        segment_mean,
        segment_min,
        segment_prod,
        segment_sum,
        unsorted_segment_max,
        unsorted_segment_mean,
        unsorted_segment_min,
        unsorted_segment_prod,
        unsorted_segment_sqrt_n,
        unsorted_segment_sum,
    )
    from headrace._src.ops.sorting import (
        invert_permutation,
        is_non_decreasing,
        is_strictly_increasing,
        top_k,
    )
    from headrace._src.ops.special import digamma, erfcinv, erfinv, lbeta, ndtri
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
        erf,
        erfc,
        exp,
        expm1,
        lgamma,
        log,
        log1p,
        log_sigmoid,
        sigmoid,
        sin,
        sinh,
        tan,
        tanh,
        xlog1py,
        xlogy,
    )

_namespaces.equip_module(__name__)
