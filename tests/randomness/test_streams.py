"""Seeds, streams and generators: the same numbers, eagerly and compiled."""

import numpy as np
import pytest

import headrace as tf


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def plain(values):
    return [np.asarray(x).tolist() for x in tf.nest.flatten(values)]


def test_every_draw_has_the_same_bits_eagerly_and_compiled():
    def draw_all(count):
        drawn = [
            draw(shape, dtype=dtype)
            for draw in (tf.random.uniform, tf.random.normal, tf.random.truncated_normal)
            for dtype in (tf.float32, tf.float64)
            for shape in ([], [count, 7])
        ]
        return drawn + [
            tf.random.uniform([37], -2, 5, tf.bfloat16),
            tf.random.normal([3], 1, 2, tf.float16),
            tf.random.uniform([count], -5, count, tf.int32),
            tf.random.uniform([9], -(2**63), 2**63 - 1, tf.int64, seed=4),
            tf.random.shuffle(tf.range(count)),
            tf.random.categorical([[0.0, 1.0, -1.0]], count),
            tf.random.stateless_normal([20_000], tf.random.fold_in([1, count], 3)),
        ]

    eager = plain(draw_all(tf.constant(300)))
    tf.random.set_seed(1)
    assert plain(tf.function(draw_all)(tf.constant(300))) == eager


def test_the_numbers_of_a_seed_never_change():
    drawn = tf.random.stateless_uniform([3], [1, 2], 0, 1000, tf.int32)
    assert drawn.numpy().tolist() == [140, 751, 907]


def test_draws_in_a_loop_continue_the_stream(function):
    @function
    def walk(steps):
        place = 0.0
        for _ in tf.range(steps):
            place += tf.random.normal([])
        return place

    found = [walk(tf.constant(5)), tf.random.uniform([])]
    tf.random.set_seed(1)
    assert plain(found) == plain(
        [sum(tf.random.normal([]) for _ in range(5)), tf.random.uniform([])]
    )


def test_an_op_seed_has_its_own_stream_that_set_seed_restarts(function):
    roll = function(lambda: tf.random.uniform([2], seed=7))
    first, second = plain([roll(), roll()])
    assert first != second
    tf.random.set_seed(1)
    tf.random.uniform([2])
    assert plain([tf.random.uniform([2], seed=7), roll()]) == [first, second]
    tf.random.set_seed(2)
    assert plain(roll()) != [first]


def test_set_seed_inside_a_function_acts_at_each_call(function):
    @function
    def roll(seed):
        tf.random.set_seed(seed)
        return tf.random.uniform([]), tf.random.uniform([], seed=3)

    first, other, again = (plain(roll(tf.constant(seed))) for seed in (1, 2, 1))
    assert first == again != other
    tf.random.set_seed(1)
    assert first == plain([tf.random.uniform([]), tf.random.uniform([], seed=3)])


def test_a_staged_op_seed_is_refused_with_the_fix():
    with pytest.raises(TypeError, match="stateless_uniform"):
        tf.function(lambda seed: tf.random.uniform([], seed=seed))(tf.constant(1))


def test_split_and_folded_seeds_all_differ(function):
    @function
    def seeds(seed):
        folded = [tf.random.fold_in(seed, number) for number in range(3)]
        return tf.concat([[seed], tf.random.split(seed, 3), folded], 0)

    found = seeds(tf.constant([0, 0]))
    assert (found.dtype, found.shape) == (tf.int32, [7, 2])
    assert len(set(map(tuple, found.numpy()))) == 7


def test_a_generator_is_the_same_as_an_argument_a_capture_or_eagerly(function):
    eager, passed, captured = (tf.random.Generator.from_seed(5) for _ in range(3))
    expected = plain([eager.normal([3]), eager.normal([3])])
    from_argument = function(lambda generator: generator.normal([3]))
    from_capture = function(lambda: captured.normal([3]))
    assert expected[0] != expected[1]
    assert plain([from_argument(passed), from_argument(passed)]) == expected
    assert plain([from_capture(), from_capture()]) == expected


@pytest.mark.parametrize("alg", ["philox", "threefry"])
def test_a_generator_carries_on_from_its_state(alg):
    generator = tf.random.Generator.from_seed(5, alg)
    generator.uniform([2, 3])
    skipped = tf.random.Generator.from_seed(5, alg)
    skipped.skip(6)
    copy = tf.random.Generator(copy_from=generator)
    restored = tf.random.Generator.from_state(generator.state.numpy(), alg)
    assert len({float(each.uniform([])) for each in (generator, skipped, copy, restored)}) == 1
    generator.reset_from_seed(5)
    assert generator.state.numpy()[0] == 5


def test_neighbouring_seeds_and_split_generators_do_not_overlap():
    generators = [tf.random.Generator.from_seed(seed) for seed in range(3)]
    generators += generators[0].split(2)
    drawn = [int(each.uniform_full_int([])) for each in generators for _ in range(4)]
    assert len(set(drawn)) == 20
    assert generators[0].make_seeds(3).shape == [2, 3]


def test_the_global_generator_can_be_replaced():
    before, mine = tf.random.get_global_generator(), tf.random.Generator.from_seed(1)
    tf.random.set_global_generator(mine)
    assert tf.random.get_global_generator() is mine
    tf.random.set_global_generator(before)
