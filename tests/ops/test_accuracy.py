"""The bounds of `docs/ops.md` for compiled elementary functions, and their special values."""

import math

import numpy as np
import pytest

import headrace as tf

COUNT = 60_000
# Units in the last place, for float32 and float64.
BOUNDS = {
    **{"exp": (2, 2), "expm1": (2, 2), "log": (2, 2), "log1p": (2, 2)},
    **{"sin": (2, 2), "cos": (2, 2), "tanh": (2, 3), "erf": (3, 1), "pow": (0.6, 1)},
    "erfc": (5, 1),
}
SPECIAL = [0, 0.5, 1, 2, 3, 1e-40, 1e-310, 88.7, 89, 709.7, 710, 2**24 + 2, 1e30, np.inf, np.nan]
CASES = [(name, dtype) for name in BOUNDS for dtype in (np.float32, np.float64)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def arguments(name, dtype, count):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([*SPECIAL, *np.negative(SPECIAL)])
    anything = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    if name == "pow":
        pairs = [
            [each.ravel() for each in np.meshgrid(special, special)],
            (anything, random.uniform(-1.2, 1.2, count)),
            (random.uniform(0.7, 1.42, count), random.uniform(-260, 260, count)),
            (random.uniform(-9, 9, count), random.integers(-30, 30, count)),
        ]
        return [np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True)]
    spread = [random.uniform(-size, size, count) for size in (1, 5, 110, 750, 2e5, 2e12)]
    near_roots = np.arange(count) * (np.pi / 2)
    return [np.concatenate([special, anything, near_roots, *spread]).astype(dtype)]


def flushed(x, dtype):
    return np.where(np.abs(x) < np.finfo(dtype).tiny, np.copysign(0, x), x).astype(x.dtype)


def exactly(name, *arrays):
    if name in ("erf", "erfc"):
        return np.frompyfunc(getattr(math, name), 1, 1)(arrays[0].astype(np.float64)).astype(
            np.longdouble
        )
    return getattr(np, name)(*(array.astype(np.longdouble) for array in arrays))


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_errors_are_within_the_stated_bound(name, dtype):
    arrays = arguments(name, dtype, COUNT)
    found = flushed(tf.function(getattr(tf.math, name))(*arrays).numpy(), dtype)
    exact = flushed(exactly(name, *(flushed(x, dtype) for x in arrays)), dtype)
    rounded = exact.astype(dtype)
    is_special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(found[is_special], rounded[is_special])
    assert (np.signbit(found) == np.signbit(rounded))[~np.isnan(rounded)].all()
    errors = (np.abs(found - exact) / np.spacing(np.abs(rounded)))[~is_special]
    slack = np.finfo(np.longdouble).eps / np.finfo(dtype).eps  # Of the reference itself.
    assert errors.max() <= BOUNDS[name][dtype is np.float64] + slack


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_scalars_and_vectors_give_the_same_bits(name, dtype):
    op = getattr(tf.math, name)

    @tf.function
    def both(*arrays):
        return op(*arrays), tf.map_fn(lambda row: op(*row), arrays, fn_output_signature=dtype)

    np.testing.assert_array_equal(*both(*arguments(name, dtype, 301)))


def test_powers_that_a_float_can_hold_are_exact():
    base, exponent = np.meshgrid(*[np.arange(-8, 9, dtype=np.float32)] * 2)
    found = tf.function(tf.pow)(base, np.abs(exponent))
    np.testing.assert_array_equal(found, base.astype(np.float64) ** np.abs(exponent))


@pytest.mark.parametrize("edge", [np.finfo("f").tiny, np.finfo("f").max])
def test_exp_reaches_the_ends_of_the_normal_numbers(edge):
    x = (np.float32(np.log(float(edge))).view("i") + np.arange(-20, 21, dtype="i")).view("f")
    exact = np.exp(x.astype(float))
    wanted = np.select([exact < np.finfo("f").tiny, exact > np.finfo("f").max], [0, np.inf], exact)
    np.testing.assert_allclose(tf.function(tf.exp)(x), wanted, 3e-7)
