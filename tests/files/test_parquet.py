"""Parquet folders, nulls and staged names."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as tf

Dataset, Parquet = tf.data.Dataset, tf.data.ParquetDataset


def test_a_partitioned_folder_with_hidden_files(tmp_path):
    table = pa.table({"x": [1, 2, 3], "year": [2020, 2021, 2021], "site": ["a b", "c/d", None]})
    folder = tmp_path / "run[1]"
    pq.write_to_dataset(table, folder, ["year", "site"])
    for name in ("_SUCCESS", "._a.parquet", "_a.parquet", "README"):
        (folder / name).write_text("not a table")
    rows = Parquet(folder, defaults={"site": "?"}).as_numpy_iterator()
    found = sorted(tuple(row.values()) for row in rows)
    assert found == [(1, 2020, b"a b"), (2, 2021, b"c/d"), (3, 2021, b"?")]
    assert [int(row["year"]) for row in Parquet(folder, ["year"])] == [2020, 2021, 2021]


def test_nulls_take_their_stated_default(tmp_path):
    columns = {"n": [None, 1], "f": [None, 0.5], "s": [None, "a"], "ids": [None, [None, 4]]}
    pq.write_table(pa.table(columns | {"at": [None, {"x": 1, "y": 2}]}), tmp_path / "t")
    defaults = {"n": -1, "f": 2.0, "s": "", "ids": 0, "at": 7, "at.y": 8}
    rows = Parquet(tmp_path / "t", defaults=defaults).ragged_batch(2).get_single_element()
    assert rows.pop("ids").to_list() == [[], [0, 4]]
    found = tf.nest.map_structure(lambda x: x.numpy().tolist(), rows)
    assert found == {
        "n": [-1, 1],
        "f": [2, 0.5],
        "s": [b"", b"a"],
        "at": {"x": [7, 1], "y": [8, 2]},
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match="'n' has nulls.*`defaults`"):
        list(Parquet(tmp_path / "t", ["n"]))
    for wrong in ({"n": 0.5}, {"n": "none"}, {"m": 0}):
        with pytest.raises(ValueError, match="default"):
            Parquet(tmp_path / "t", ["n"], defaults=wrong)


def test_staged_names(tmp_path):
    for shard in range(2):
        pq.write_table(pa.table({"n": [shard, shard + 2]}), tmp_path / f"{shard}.parquet")
    files = Dataset.list_files(str(tmp_path / "*.parquet"), shuffle=False)
    assert [int(row["n"]) for row in files.interleave(Parquet, 2)] == [0, 1, 2, 3]
    built = Dataset.from_tensor_slices(["1", "0"]).flat_map(
        lambda stem: Parquet(f"{tmp_path}/" + stem + ".parquet").batch(2)
    )
    assert [row["n"].tolist() for row in built.as_numpy_iterator()] == [[1, 3], [0, 2]]

    @tf.function
    def total(name, like):
        return Parquet(name, like=like).reduce(np.int64(0), lambda total, row: total + row["n"])

    assert total(tf.constant(str(tmp_path)), str(tmp_path / "0.parquet")) == 6
    with pytest.raises(TypeError, match="like="):
        total(tf.constant(str(tmp_path)), None)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 1, 3, 2)])
def test_a_tensor_column_keeps_the_order_of_its_axes(axes):
    array = np.arange(48).reshape(2, 2, 3, 4).transpose(axes)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(array)
    rows = Dataset.from_tensor_slices(pa.table({"x": column})).batch(2)
    assert rows.get_single_element()["x"].numpy().tolist() == array.tolist()


def column_in(files):
    return [row["x"].tolist() for row in Parquet(files).as_numpy_iterator()]


def test_a_folder_whose_files_have_several_endings(tmp_path):
    for number, name in enumerate(["a.parquet", "b.parq", "c"]):
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)
    assert column_in(tmp_path) == pq.read_table(tmp_path)["x"].to_pylist() == [0, 1, 2]


def test_a_pattern_takes_folders_and_skips_markers(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "site": ["a", "b"]}), tmp_path, ["site"])
    for name in ("_SUCCESS", "._a.parquet"):
        (tmp_path / name).write_text("not a table")
    assert column_in(tmp_path / "*") == [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.timestamp("ms")), pa.array([2000], pa.timestamp("us")), [1, 2]),
        (pa.array([1], pa.timestamp("ms")), pa.array([2001], pa.timestamp("us")), "does not fit"),
        (pa.array([1]), pa.array([2], pa.int8()), [1, 2]),
        (pa.array([1.0]), pa.array([None]), [1, np.nan]),
        (pa.array([1.0], pa.float32()), pa.array([0.1]), "and the first file's"),
    ],
)
def test_later_files_take_the_types_of_the_first(tmp_path, first, second, expected):
    for name, column in {"a": first, "b": second}.items():
        pq.write_table(pa.table({"x": column}), tmp_path / name)
    if isinstance(expected, str):
        with pytest.raises(tf.errors.InvalidArgumentError, match=expected):
            column_in(tmp_path)
    else:
        np.testing.assert_array_equal(column_in(tmp_path), expected)


def test_a_tensor_column_in_a_file(tmp_path):
    values = np.arange(12).reshape(2, 2, 3)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    pq.write_table(pa.table({"x": column}), tmp_path / "a")
    assert column_in(tmp_path) == values.tolist()


def test_encoded_columns():
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8])[1:]
    table = pa.table({"runs": runs, "notes": pa.array(["{}", "[]"], pa.json_())})
    found = Dataset.from_tensor_slices(table).as_numpy_iterator()
    assert list(found) == [{"runs": 7, "notes": b"{}"}, {"runs": 8, "notes": b"[]"}]
