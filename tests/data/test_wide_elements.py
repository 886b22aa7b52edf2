"""Elements of many columns, which `shuffle` and `batch` move together."""

import numpy as np

import headrace as tf

Dataset = tf.data.Dataset


def row(n):
    numbers = {f"number{k}": n * k for k in range(12)}
    words = {f"word{k}": tf.strings.as_string(n + k) for k in range(3)}
    pairs = {f"pair{k}": tf.stack([n, n - k], axis=-1) for k in range(2)}
    return numbers | words | pairs | {"flag": n > 3}


def moved(dataset):
    return dataset.shuffle(4, seed=1).skip(1).batch(2, drop_remainder=True).repeat(2).batch(3)


def test_columns_keep_their_rows_and_places(function):
    pull = function(lambda iterator: next(iterator))
    wide = iter(moved(Dataset.range(9).map(row)))
    for numbers in moved(Dataset.range(9)):
        wide.set_state(wide.get_state())
        found = pull(wide)
        for key, column in row(numbers).items():
            np.testing.assert_array_equal(found[key].numpy(), column.numpy(), strict=True)
    assert list(wide) == []


def test_a_shuffle_has_no_buffer_for_each_column():
    def state_size(columns):
        table = Dataset.from_tensor_slices((np.zeros(4, np.float32),) * columns)
        return len(iter(table.shuffle(2).batch(2)).get_state())

    assert state_size(40) < 1.5 * state_size(13)
