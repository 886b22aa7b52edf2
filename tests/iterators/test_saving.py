"""An iterator that is given a saved state goes on exactly as the saved one does."""

import pytest
from iterators.support import rest

import headrace as tf

Dataset = tf.data.Dataset


def noisy(x):
    return tf.cast(x, tf.float32) + tf.random.uniform([])


def captured_inner():
    inner = Dataset.range(3).shuffle(3).map(noisy)
    iter(inner)
    return Dataset.range(9).flat_map(lambda _: inner)


def table_inside():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), 0)
    rows = Dataset.from_tensor_slices([["a", "x", "b"], ["b", "b", ""]]).repeat(4)
    return rows.flat_map(lambda row: Dataset.from_tensor_slices(row).map(table.lookup))


PIPELINES = {
    "epochs": lambda: Dataset.range(7).shuffle(4).map(noisy).repeat(4).batch(2),
    "large_elements": lambda: (
        Dataset.range(20).map(lambda n: {"row": tf.range(n), "text": tf.strings.as_string(n)})
    ).shuffle(6),
    "windows": lambda: Dataset.range(30).window(4, 2).shuffle(3).flat_map(lambda w: w.batch(3)),
    "nested": lambda: Dataset.range(1, 5).flat_map(
        lambda n: Dataset.range(n).flat_map(lambda m: Dataset.range(m + 2).shuffle(3).map(noisy))
    ),
    "captured_inner": captured_inner,
    "table_inside": table_inside,
    "from_a_function": lambda: tf.function(lambda n: Dataset.range(n).shuffle(4))(
        tf.constant(5, tf.int64)
    ).repeat(3),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_state_from_any_place_gives_the_same_remainder(name):
    original, states, elements = iter(PIPELINES[name]()), [], []
    while not states or len(elements) == len(states):
        states.append(original.get_state())
        elements += rest(item for _, item in zip([0], original, strict=False))
    other = iter(PIPELINES[name]())
    assert len(elements) > 10
    for place, state in enumerate(states):
        other.set_state(state)
        assert rest(other) == elements[place:]


def test_python_and_compiled_code_see_a_restored_place(function):
    @function
    def total(source, count):
        result = tf.constant(0, tf.int64)
        for _ in tf.range(count):
            result = 100 * result + next(source)
        return result

    iterator = iter(Dataset.range(50).shuffle(9))
    total(iterator, tf.constant(3))
    state = iterator.get_state()
    expected = int(total(iterator, tf.constant(5)))
    iterator.set_state(state)
    assert int(total(iterator, tf.constant(5))) == expected


def test_the_numpy_iterator_shares_states_under_both_names():
    dataset = Dataset.range(12).shuffle(5)
    arrays, tensors = dataset.as_numpy_iterator(), iter(dataset)
    next(arrays)
    state = arrays.save()
    assert state == arrays.get_state()
    expected = rest(arrays)
    arrays.restore(state)
    tensors.set_state(tf.constant(state))
    assert rest(arrays) == rest(tensors) == expected


def test_a_checkpoint_of_a_dataset_decides_its_next_shuffles(tmp_path):
    saved, fresh = (Dataset.range(20).shuffle(20).batch(20) for _ in range(2))
    first = rest(saved)
    path = tf.train.Checkpoint(data=saved).save(str(tmp_path / "run"))
    tf.train.Checkpoint(data=fresh).restore(path).assert_consumed()
    later = [rest(saved), rest(saved)]
    assert [rest(fresh), rest(fresh)] == later
    assert first not in later


def test_a_restored_iterator_brings_its_datasets_next_shuffle():
    saved, fresh = (Dataset.range(20).shuffle(20) for _ in range(2))
    rest(saved)
    iter(fresh).set_state(iter(saved).get_state())
    assert rest(fresh) == rest(saved)


def test_states_cannot_be_staged():
    iterator = iter(Dataset.range(3))
    with pytest.raises(TypeError, match="py_function"):
        tf.function(lambda: iterator.get_state())()


def test_an_iterator_cannot_be_saved_from_inside_itself():
    def peek(x):
        iterator.get_state()
        return x

    iterator = iter(Dataset.range(3).map(lambda x: tf.py_function(peek, [x], tf.int64)))
    with pytest.raises(tf.errors.OpError, match="inside itself"):
        next(iterator)
