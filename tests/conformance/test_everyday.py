"""Habits found in public TensorFlow 2 code, which no list of names shows."""

import pytest

import headrace as tf


def test_a_whole_float_is_a_global_seed():
    tf.random.set_seed(7.0)
    first = tf.random.uniform([3]).numpy()
    tf.random.set_seed(7.0)
    assert (tf.random.uniform([3]).numpy() == first).all()


def test_a_whole_float_is_an_ops_seed(function):
    assert function(lambda: tf.random.normal([3], seed=7.0))().shape == (3,)


def _sum_by_for(n):
    total = tf.constant(0)
    for i in tf.range(n):
        tf.autograph.experimental.set_loop_options(maximum_iterations=n + 1)
        total += i
    return total


def _sum_by_while(n):
    total, i = tf.constant(0), tf.constant(0)
    while i < n:
        tf.autograph.experimental.set_loop_options(maximum_iterations=n + 1)
        total, i = total + i, i + 1
    return total


@pytest.mark.parametrize("loop", [_sum_by_for, _sum_by_while], ids=["for", "while"])
def test_a_loops_bound_is_computed_in_its_options(function, loop):
    """Sonnet's recurrent loop does so, with a length that is known only when it runs."""
    assert function(loop)(tf.constant(5)) == 10


class Settings:
    gain = 3.0


@pytest.mark.parametrize("fixed", [3.0, Settings()], ids=["number", "object"])
def test_a_concrete_function_takes_only_its_tensors(fixed):
    """A Python argument is fixed by the trace, and may be left out, even if it comes first."""
    scale = tf.function(lambda by, x: x * getattr(by, "gain", by))
    concrete = scale.get_concrete_function(fixed, tf.TensorSpec([], tf.float32))
    assert concrete(tf.constant(2.0)) == 6.0


def test_a_concrete_function_refuses_another_dtype_with_tensorflows_class():
    concrete = tf.function(lambda x: x + x).get_concrete_function(tf.TensorSpec([], tf.float32))
    with pytest.raises(tf.errors.InvalidArgumentError):
        concrete(tf.constant(1))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda shape: tf.zeros(shape), [[0, 0], [], [0]]),
        (lambda shape: tf.ones(shape), [[1, 1], [], [1]]),
        (lambda shape: tf.fill(shape, 8), [[8, 8], [], [8]]),
        (lambda shape: tf.reshape(tf.range(3), shape), [[0, 1], [], [2]]),
    ],
    ids=["zeros", "ones", "fill", "reshape"],
)
def test_the_shape_of_a_ragged_tensor_makes_another(function, make, expected):
    rows = tf.ragged.constant([[4, 5], [], [6]])
    assert function(lambda x: make(tf.shape(x)))(rows).to_list() == expected


def test_the_shape_of_a_ragged_tensor_can_be_sliced(function):
    rows = tf.ragged.constant([[4, 5], [], [6]])
    assert function(lambda x: tf.shape(x)[:1][0])(rows) == 3


def test_a_branch_under_a_wrapt_decorator(function):
    """Sonnet wraps every method this way. TensorFlow passes only eagerly."""
    wrapt = pytest.importorskip("wrapt")

    @wrapt.decorator
    def unchanged(inner, instance, args, kwargs):
        return inner(*args, **kwargs)

    @unchanged
    def magnitude(x):
        if x < 0:
            return -x
        return x

    assert function(lambda x: magnitude(x))(tf.constant(-2)) == 2


@pytest.mark.parametrize(
    "use",
    [
        lambda: tf.constant(1.0).cpu(),
        lambda: tf.constant(1.0).backing_device,
        lambda: tf.Variable([1.0]).set_shape([1]),
        lambda: tf.Variable(1.0).experimental_ref(),
        lambda: tf.uint8.limits,
        lambda: tf.TensorShape([4]).with_rank_at_most(2),
        lambda: tf.TensorShape([4]).assert_same_rank([5]),
    ],
    ids="cpu backing_device set_shape experimental_ref limits rank_at_most same_rank".split(),
)
def test_members_that_the_checker_cannot_see(use):
    use()
