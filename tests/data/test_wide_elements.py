"""Elements of many columns, which stages move together."""

from pathlib import Path

import numpy as np
import pytest
from data import wide_pipelines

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


def expected_batches(name, width):
    """NumPy's columns for the rows that a narrow table's pipeline gives."""
    for batch in wide_pipelines.pipeline(name, 1).as_numpy_iterator():
        columns = wide_pipelines.table(batch["id"], width)
        if name == "cached":
            columns = {key: x * 2 if key[0] == "n" else x for key, x in columns.items()}
        if name in ("padded", "uneven"):
            columns |= {k: np.where(batch["id"], x, b"") for k, x in columns.items() if k[0] == "w"}
        yield columns


def assert_same_batches(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert {key: x.numpy().tolist() for key, x in ours.items()} == {
            key: x.tolist() for key, x in theirs.items()
        }


@pytest.mark.parametrize("name", wide_pipelines.PIPELINES)
def test_a_wide_table_gives_what_its_columns_would_and_resumes(name):
    expected = list(expected_batches(name, 40))
    dataset = wide_pipelines.pipeline(name, 40)
    iterator, other = iter(dataset), iter(dataset)
    assert_same_batches([next(iterator)], expected[:1])
    other.set_state(iterator.get_state())
    assert_same_batches(other, expected[1:])
    # The first release saved these after one batch. It kept the columns in other buffers.
    other.set_state((Path(__file__).parent / "samples" / f"wide_{name}.state").read_bytes())
    assert_same_batches(other, expected[1:])


def test_a_compiled_loop_reads_a_wide_table():
    @tf.function
    def total(batches):
        found = 0.0
        for batch in batches:
            found += tf.reduce_sum(batch["n39"] - batch["n2"])
        return found

    kept = [n for n in range(11) if n % 4 != 1]
    assert total(wide_pipelines.pipeline("cached", 40)) == 2 * 2 * 37 * sum(kept)


def test_the_code_of_a_pipeline_hardly_grows_with_its_width(tmp_path):
    def ops(width):
        path = tmp_path / f"{width}.csv"
        path.write_text(",".join(["1"] * width) + "\n")
        rows = tf.data.experimental.CsvDataset(str(path), [0.0] * width)
        rows = rows.filter(lambda *x: x[0] > 0).cache().shuffle(2).map(lambda *x: tf.stack(x))
        report = tf.function(lambda rows: rows.batch(2).reduce(0.0, add_up)).explain(rows)
        return report.count(" = ")

    def add_up(total, x):
        return total + tf.reduce_sum(x)

    assert ops(400) == ops(100)


def test_many_rows_of_uneven_length_are_saved_and_restored():
    rows = Dataset.range(700).map(lambda i: (tf.range(i % 4), tf.fill([i % 2], "a"), i))
    shuffled = rows.shuffle(300, seed=1)
    iterator, other = iter(shuffled), iter(shuffled)
    seen = [int(next(iterator)[2])]
    other.set_state(iterator.get_state())
    for numbers, words, i in other:
        seen.append(int(i))
        assert numbers.numpy().tolist() == [*range(i % 4)]
        assert words.numpy().tolist() == [b"a"] * (int(i) % 2)
    assert sorted(seen) == [*range(700)]
