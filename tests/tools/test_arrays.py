"""`__array__`, DLPack, pandas, Arrow and Parquet."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as tf

Dataset = tf.data.Dataset
dlpack = tf.experimental.dlpack


def rows(dataset):
    def plain(leaf):
        return leaf.to_list() if isinstance(leaf, tf.RaggedTensor) else np.asarray(leaf).tolist()

    return [tf.nest.map_structure(plain, element) for element in dataset]


def test_numpy_gets_a_copy():
    for value in (tf.constant([1.0, 2.0]), tf.Variable([1.0, 2.0])):
        np.asarray(value)[0] = 9
        assert np.asarray(value, np.int8).tolist() == [1, 2]


def test_dlpack_shares_memory_both_ways(function):
    array = np.arange(1000.0)
    tensor = dlpack.from_dlpack(array.__dlpack__())
    array[0] = 7
    assert tensor.dtype == tf.float64 and function(tf.reduce_sum)(tensor) == array.sum()
    result = function(lambda x: x + 1)(tensor)
    again = dlpack.from_dlpack(dlpack.to_dlpack(result))
    assert np.shares_memory(np.from_dlpack(result), np.from_dlpack(again))


def test_shared_memory_is_never_updated_in_place(function):
    def overwrite(x):
        x[0] = -1.0
        return x

    array, own = np.ones(1000), tf.ones(1000, tf.float64) * 1
    variable = tf.Variable(own)
    views = [array, np.from_dlpack(own), np.from_dlpack(variable)]
    for target in (dlpack.from_dlpack(array), own, variable):
        assert function(overwrite)(target)[0] == -1
    assert [view[0] for view in views] == [1, 1, 1]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "complex64"])
def test_dlpack_round_trips_dtypes_and_views(dtype):
    whole = tf.cast(tf.reshape(tf.range(6), [2, 3]), dtype)
    views = [whole[::-1], tf.transpose(whole), tf.broadcast_to(whole, [2, 2, 3])]
    for tensor in (whole, whole[0, 1], whole[:0], *views):
        for back in (dlpack.from_dlpack(tensor), dlpack.from_dlpack(dlpack.to_dlpack(tensor))):
            assert back.dtype == dtype and np.array_equal(back, tensor)


def test_dlpack_refuses_strings_and_used_capsules():
    with pytest.raises(tf.errors.InvalidArgumentError, match="no string"):
        dlpack.to_dlpack(tf.constant("a"))
    capsule = dlpack.to_dlpack(tf.ones(2))
    dlpack.from_dlpack(capsule)
    for bad in (capsule, [1.0]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="only once"):
            dlpack.from_dlpack(bad)


def test_pandas_columns_and_frames():
    frame = pd.DataFrame(
        {"n": pd.array([1, 2], "Int64"), "x": [0.5, 1.5], "s": ["a", "é"], "c": ["u", "v"]},
        index=[7, 3],
    ).astype({"c": "category"})
    wanted = [
        {"n": 1, "x": 0.5, "s": b"a", "c": b"u"},
        {"n": 2, "x": 1.5, "s": "é".encode(), "c": b"v"},
    ]
    assert rows(Dataset.from_tensor_slices(dict(frame))) == wanted
    assert rows(Dataset.from_tensor_slices(frame)) == wanted
    assert rows(Dataset.from_tensor_slices((frame[["x", "x"]], frame["n"]))) == [
        ([0.5, 0.5], 1),
        ([1.5, 1.5], 2),
    ]
    assert tf.function(lambda x: x * 2)(frame["x"]).numpy().tolist() == [1, 3]


TABLE = pa.table(
    {
        "id": pa.chunked_array([[0], [1, 2]], pa.int32()),
        "word": pa.array(["a", "b", "a"]).dictionary_encode(),
        "flag": [True, False, True],
        "tokens": [["x"], [], ["y", "z"]],
        "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
        "point": [{"x": 0.5}, {"x": 1.5}, {"x": 2.5}],
        "when": pa.array([10, 20, 30], pa.timestamp("ms")),
    }
)
ROWS = [
    {
        "id": 0,
        "word": b"a",
        "flag": True,
        "tokens": [b"x"],
        "pair": [1, 2],
        "point": {"x": 0.5},
        "when": 10,
    },
    {
        "id": 1,
        "word": b"b",
        "flag": False,
        "tokens": [],
        "pair": [3, 4],
        "point": {"x": 1.5},
        "when": 20,
    },
    {
        "id": 2,
        "word": b"a",
        "flag": True,
        "tokens": [b"y", b"z"],
        "pair": [5, 6],
        "point": {"x": 2.5},
        "when": 30,
    },
]


def test_arrow_tables():
    assert rows(Dataset.from_tensor_slices(TABLE)) == ROWS
    assert rows(Dataset.from_tensor_slices(TABLE.slice(1).to_batches()[0])) == ROWS[1:]
    assert np.isnan(rows(Dataset.from_tensor_slices(pa.array([None, 1.0])))[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="'n' has nulls"):
        Dataset.from_tensor_slices(pa.table({"n": [1, None]}))
    with pytest.raises(TypeError, match="'price' is of type decimal"):
        Dataset.from_tensor_slices(pa.table({"price": pa.array([1], pa.decimal128(5, 2))}))


def test_parquet_files(tmp_path, function):
    pq.write_table(TABLE, tmp_path / "a.parquet", row_group_size=2)
    pq.write_table(TABLE.slice(0, 0), tmp_path / "b.parquet")
    pq.write_table(TABLE.slice(2), tmp_path / "c.parquet")
    dataset = tf.data.ParquetDataset(tmp_path)
    assert len(dataset) == 4 and rows(pickle.loads(pickle.dumps(dataset))) == [*ROWS, ROWS[2]]

    @function
    def total(dataset):
        return sum(row["id"] for row in dataset)

    assert total(tf.data.ParquetDataset(str(tmp_path / "*.parquet"), columns=["id"])) == 5


def test_parquet_streams_and_resumes(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        pq.write_table(pa.table({"n": range(4)}), path, row_group_size=2)
    dataset = tf.data.ParquetDataset(paths)
    first, second = iter(dataset), iter(dataset)
    paths[1].write_bytes(b"not read until it is needed")
    next(first)
    second.set_state(first.get_state())
    assert [int(next(second)["n"]) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(tf.errors.DataLossError, match="b is not a whole Parquet file"):
        next(second)


def test_parquet_refusals(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a")
    pq.write_table(pa.table({"n": ["one"]}), tmp_path / "b")
    with pytest.raises(tf.errors.NotFoundError):
        tf.data.ParquetDataset(tmp_path / "absent")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"no column 'm'. It has \['n'\]"):
        tf.data.ParquetDataset(tmp_path / "a", ["m"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="and the first file's"):
        tf.data.ParquetDataset([tmp_path / "a", tmp_path / "b"])
