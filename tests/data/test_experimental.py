"""The larger shortcuts of `tf.data.experimental`, and its debug mode."""

import threading

import pytest

import headrace as tf
from headrace._src.data.engine.user_function import Callback

Dataset = tf.data.Dataset
experimental = tf.data.experimental
FEATURES = {"n": tf.io.FixedLenFeature([], tf.int64), "tags": tf.io.RaggedFeature(tf.int64)}


def example(n):
    lists = {"n": [n], "tags": [n] * n}
    feature = {key: tf.train.Feature(int64_list={"value": x}) for key, x in lists.items()}
    return tf.train.Example(features={"feature": feature}).SerializeToString()


def test_written_datasets_come_back_as_batched_features(function, tmp_path):
    @function
    def write(path, records):
        experimental.TFRecordWriter(path, "GZIP").write(Dataset.from_tensor_slices(records))

    for name, numbers in {"a": [0, 1, 2], "b": [3, 4]}.items():
        write(tf.constant(str(tmp_path / name)), tf.constant([example(n) for n in numbers]))

    def read(**options):
        pattern = str(tmp_path / "*")
        return experimental.make_batched_features_dataset(
            pattern, 3, FEATURES, label_key="n", reader_args=["GZIP"], **options
        )

    (features, first), (_, second) = read(num_epochs=1, shuffle=False, reader_num_threads=2)
    assert (first.numpy().tolist(), second.numpy().tolist()) == ([0, 3, 1], [4, 2])
    assert list(features) == ["tags"]
    assert features["tags"].to_list() == [[], [3, 3, 3], [1]]
    assert read().element_spec[1] == tf.TensorSpec([3], tf.int64)


def test_only_strings_can_be_written(tmp_path):
    with pytest.raises(TypeError, match="string scalars"):
        experimental.TFRecordWriter(tmp_path / "a").write(Dataset.range(2))


def test_debug_mode_runs_functions_as_python_in_the_consumers_thread(monkeypatch):
    monkeypatch.setattr(Callback, "is_debugged", False)
    experimental.enable_debug_mode()
    seen = []

    def spread(x):
        if tf.executing_eagerly():
            seen.append((int(x), threading.current_thread()))
        return {"row": tf.range(x), "x": x}

    rows = Dataset.range(4).filter(lambda x: x > 1).map(spread, 2).flat_map(Dataset.from_tensors)
    assert [row["row"].numpy().tolist() for row in rows.prefetch(1)] == [[0, 1], [0, 1, 2]]
    assert seen == [(2, threading.current_thread()), (3, threading.current_thread())]
