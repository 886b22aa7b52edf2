"""Headrace's own extras against pyarrow's behaviour. TensorFlow has nothing to compare."""

import numpy as np
import pytest

import headrace as tf

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.beyond


def test_a_tensor_column_made_from_numpy():
    """Its permutation is [0, 1], which changes nothing."""
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(2, 2, 3))
    rows = tf.data.Dataset.from_tensor_slices(pa.table({"x": column}))
    assert next(iter(rows))["x"].numpy().tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("name", ["._a.parquet", "_a.parquet"])
def test_a_folder_is_read_without_its_hidden_files(tmp_path, name):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    (tmp_path / name).write_bytes(b"not a table")
    assert len(tf.data.ParquetDataset(tmp_path)) == pq.read_table(tmp_path).num_rows


def test_a_folder_whose_name_looks_like_a_pattern(tmp_path):
    folder = tmp_path / "run[1]"
    folder.mkdir()
    pq.write_table(pa.table({"x": [1]}), folder / "a.parquet")
    assert len(tf.data.ParquetDataset(folder)) == 1


def test_a_partitioned_folder(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "site": ["a", "b"]}), tmp_path, ["site"])
    assert len(tf.data.ParquetDataset(tmp_path)) == pq.read_table(tmp_path).num_rows
