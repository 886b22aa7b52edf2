"""Functions on scalars and vectors alike, so that lanes and tails give the same bits.

`docs/ops.md` states their accuracy, and `scripts/fit_polynomials.py` derives most coefficients.
"""

from headrace._src.kernel.elementary.exponentials import erf, erfc, exp, expm1, log, log1p, tanh
from headrace._src.kernel.elementary.halves import (
    from_bfloat16,
    from_float8_e4m3fn,
    from_float8_e5m2,
    from_float16,
    to_bfloat16,
    to_float8_e4m3fn,
    to_float8_e5m2,
    to_float16,
)
from headrace._src.kernel.elementary.powers import float_power, integer_power
from headrace._src.kernel.elementary.trigonometry import cos, sin
