"""No array of the user's is shared with a tensor, a Variable or a dataset."""

import copy
import pickle

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset
SIZE = 200  # Small arrays are copied in any case.


def without_rank(x):
    return tf.numpy_function(lambda array: array, [x], x.dtype)


def called_twice(array):
    """The second call takes the array straight to machine code."""
    identity = tf.function(lambda x: x)
    return [identity(array) for _ in range(4)][-1]


def assigned(array):
    variable = tf.Variable(np.zeros_like(array))
    variable.assign(array)
    return variable


def first_of(dataset):
    return lambda: next(iter(dataset))


def captured(array):
    function = tf.function(lambda: tf.constant(array) + tf.convert_to_tensor(array) * 0)
    function()
    return function


HOLDERS = {
    "constant": tf.constant,
    "convert": tf.convert_to_tensor,
    "identity": tf.identity,
    "reshape": lambda a: tf.reshape(a, a.shape),
    "cast": lambda a: tf.cast(a, tf.float32),
    "stack": lambda a: tf.stack([a])[0],
    "view": lambda a: tf.constant(memoryview(a)),
    "variable": tf.Variable,
    "assign": assigned,
    "argument": called_twice,
    "capture": captured,
    "callback": lambda a: tf.function(lambda: tf.numpy_function(lambda: a, [], tf.float32))(),
    "tensors": lambda a: first_of(Dataset.from_tensors(a)),
    "slices": lambda a: first_of(Dataset.from_tensor_slices(a).batch(SIZE)),
    "ragged": lambda a: tf.RaggedTensor.from_row_lengths(a, [SIZE]).values,
    "array": lambda a: tf.TensorArray(tf.float32, 1).write(0, a).read(0),
    "optional": lambda a: tf.experimental.Optional.from_value(a).get_value,
}


@pytest.mark.parametrize("name", HOLDERS)
def test_changing_an_array_or_a_result_changes_nothing(name):
    array = np.ones(SIZE, np.float32)
    holder = HOLDERS[name](array)
    read = holder if callable(holder) else lambda: holder
    array[:] = 2
    for export in (np.asarray, np.array, lambda x: x.numpy(), tf.get_static_value):
        result = export(read())
        if result is not None:
            result[:] = 3
    assert read().numpy().tolist() == [1] * SIZE


@pytest.mark.parametrize("has_rank", [True, False])
def test_numpy_elements_are_the_users_own(has_rank):
    dataset = Dataset.from_tensors(np.ones(SIZE))
    dataset = (dataset if has_rank else dataset.map(without_rank)).cache().repeat(2)
    for _ in range(2):
        for first, second in dataset.map(lambda x: (x, x)).as_numpy_iterator():
            first[:] = 5
            assert second.tolist() == [1] * SIZE
            second[:] = 5


def test_a_callback_may_change_and_keep_its_argument(function):
    kept, variable = [], tf.Variable(np.ones(SIZE))

    def spoil(array):
        array[:] = 7
        kept.append(array)

    @function
    def step():
        tf.numpy_function(spoil, [variable], [])
        variable.assign_add(np.ones(SIZE))

    step()
    step()
    assert set(variable.numpy()) == {3}
    assert set(np.concatenate(kept)) == {7}


def test_values_read_from_a_variable_never_change(function):
    variable = tf.Variable(np.zeros(SIZE))

    @function
    def step():
        before = variable.read_value()
        variable.assign_add(np.ones(SIZE))
        variable[0].assign(variable[1])
        return before, variable[2:], variable.read_value()

    twins = copy.copy(variable), copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))
    for number, parts in enumerate([step() for _ in range(4)]):
        assert [set(x.numpy()) for x in parts] == [{number}, {number + 1}, {number + 1}]
    assert all(set(twin.numpy()) == {0} for twin in twins[1:])


def test_kept_batches_are_never_overwritten():
    row = np.zeros(SIZE)

    def refill():
        for number in range(24):
            row[:] = number
            yield row

    rows = Dataset.from_generator(refill, output_signature=tf.TensorSpec([SIZE], tf.float64))
    dataset = rows.map(lambda x: x + 1, 2).batch(4).prefetch(2)
    iterator = iter(dataset)
    pull = tf.function(lambda: next(iterator))
    for kept in (list(dataset), list(dataset.as_numpy_iterator()), [pull() for _ in range(6)]):
        assert np.concatenate(kept)[:, -1].tolist() == list(range(1, 25))


class Subclass(np.ndarray):
    pass


def read_only(array):
    array.flags.writeable = False
    return array


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def test_an_argument_may_have_any_layout():
    same = tf.function(lambda x: (x, x * 2))
    plain = np.arange(400, dtype=np.float32).reshape(20, 20)
    for array in (
        *[plain] * 4,
        plain.T,
        plain[::-1, ::-1],
        np.broadcast_to(plain[3], (20, 20)),
        plain.astype(">f4"),
        plain.view(Subclass),
        read_only(plain + 1),
        misaligned(plain),
    ):
        kept, doubled = same(array)
        np.testing.assert_array_equal(kept, np.array(array))
        np.testing.assert_array_equal(doubled, 2 * np.array(array))
    assert same.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("shape", [(), (SIZE,)])
def test_any_nonzero_byte_is_a_true_bool(function, shape):
    odd = np.full(shape, 2, np.uint8).view(bool)

    @function
    def uses(x):
        x = tf.convert_to_tensor(x)
        return tf.cast(x, tf.int32), x & True, x == True, ~~x, tf.where(x, 1, 0)  # noqa: E712

    for _ in range(4):
        assert all(np.all(result.numpy().astype(int) == 1) for result in uses(odd))
