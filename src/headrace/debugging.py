"""`tf.debugging`: assertions, which keep program order when compiled."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.assertions import (
        Assert,
        assert_all_finite,
        assert_equal,
        assert_greater,
        assert_greater_equal,
        assert_less,
        assert_less_equal,
        assert_near,
        assert_negative,
        assert_non_negative,
        assert_non_positive,
        assert_none_equal,
        assert_positive,
        check_numerics,
    )
    from headrace._src.ops.ordering import assert_proper_iterable
    from headrace._src.ops.type_assertions import (
        assert_integer,
        assert_rank,
        assert_rank_at_least,
        assert_rank_in,
        assert_same_float_dtype,
        assert_scalar,
        assert_shapes,
        assert_type,
        is_numeric_tensor,
    )
    from headrace._src.ops.watching import (
        disable_check_numerics,
        enable_check_numerics,
        get_log_device_placement,
        set_log_device_placement,
    )
    from headrace._src.tools.comparison.compare import (
        DivergenceError,
        compare_with_eager,
        disable_eager_comparison,
        enable_eager_comparison,
    )

_namespaces.equip_module(__name__)
