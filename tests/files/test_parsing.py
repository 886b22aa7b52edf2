"""The parsers of `tf.io`. The expected values are those of TensorFlow."""

import gzip

import numpy as np
import pytest

import headrace as tf

io, Ragged = tf.io, tf.io.RaggedFeature


def feature(values):
    kind = {bytes: "bytes_list", float: "float_list"}.get(type([*values, 0][0]), "int64_list")
    return tf.train.Feature(**{kind: {"value": values}})


def example(**features):
    features = {"feature": {key: feature(values) for key, values in features.items()}}
    return tf.train.Example(features=features).SerializeToString()


def sequence(**lists):
    lists = {key: {"feature": map(feature, steps)} for key, steps in lists.items()}
    return tf.train.SequenceExample(feature_lists={"feature_list": lists}).SerializeToString()


def plain(x):
    if isinstance(x, tf.SparseTensor):
        return plain(x.indices), plain(x.values), plain(x.dense_shape)
    return x.to_list() if isinstance(x, tf.RaggedTensor) else np.array(x.numpy()).tolist()


def test_defaults_fill_in_and_may_be_staged(function):
    @function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([2], tf.int64)])
    def parse(records, default):
        features = {
            "n": io.FixedLenFeature([2, 1], tf.int64, default),
            "s": io.FixedLenFeature([], tf.string, "none"),
        }
        return io.parse_example(records, features)

    default = tf.constant([8, 9], tf.int64)
    found = parse(tf.constant([example(n=[1, 2], other=[1.0]), example(s=[b"a"])]), default)
    assert (plain(found["n"]), plain(found["s"])) == ([[[1], [2]], [[8], [9]]], [b"none", b"a"])
    assert parse(tf.constant([], tf.string), default)["n"].shape == [0, 2, 1]


def test_features_of_one_form_keep_their_own_defaults_and_names(function):
    features = {key: io.FixedLenFeature([2], tf.string, [key, key * 2]) for key in "abc"}
    parse = function(lambda records: io.parse_example(records, features))
    found = parse(tf.constant([example(b=[b"x", b"y"]), example()]))
    assert plain(found["b"]) == [[b"x", b"y"], [b"b", b"bb"]]
    assert plain(found["c"]) == [[b"c", b"cc"]] * 2
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Feature: c .* in record 1"):
        parse(tf.constant([example(), example(c=[b""])]))


def test_many_keys_and_values_that_are_not_packed():
    keys = [f"feature_{number}_of_many" for number in range(100)]
    record = example(**{key: [number] for number, key in enumerate(keys)})
    found = io.parse_single_example(record, dict.fromkeys(keys, io.FixedLenFeature([], tf.int64)))
    assert [int(found[key]) for key in keys] == list(range(100))
    unpacked = b"\n\x0d\n\x0b\n\x01n\x12\x06\x1a\x04\x08\x05\x08\x06"
    assert plain(io.parse_single_example(unpacked, {"n": Ragged(tf.int64)})["n"]) == [5, 6]


PARTITIONS = {
    Ragged.RowSplits: ([0, 2, 2, 3], [0, 0, 1]),
    Ragged.RowLengths: ([2, 0, 1], [0, 1]),
    Ragged.RowStarts: ([0, 2, 2], [0, 0]),
    Ragged.RowLimits: ([2, 2, 3], [0, 1]),
    Ragged.ValueRowIds: ([0, 0, 2], [1]),
}


@pytest.mark.parametrize("kind", PARTITIONS)
def test_ragged_partitions(function, kind):
    features = {"x": Ragged(tf.int64, "v", [kind("p")])}
    parse = function(lambda records: io.parse_example(records, features)["x"])
    first, second = PARTITIONS[kind]
    records = [example(v=[1, 2, 3], p=first), example(), example(v=[4], p=second)]
    found = parse(tf.constant(records))
    assert plain(found) == [[[1, 2], [], [3]], [], [[], [4]]]
    assert found.row_splits.dtype is found.values.row_splits.dtype is tf.int32
    with pytest.raises(tf.errors.InvalidArgumentError):
        parse(tf.constant([example(v=[1], p=first), example(), example(v=[2, 3, 4], p=second)]))


def test_uniform_partitions_and_sparse_features(function):
    features = {
        "pairs": Ragged(tf.float32, "v", [Ragged.UniformRowLength(2)]),
        "cells": io.SparseFeature(["i", "j"], "v", tf.float32, [9, 4]),
        "list": io.VarLenFeature(tf.int64),
    }
    record = tf.constant(example(v=[1.0, 2.0], i=[5, 3], j=[0, 1], list=[7]))
    found = function(lambda x: io.parse_single_example(x, features))(record)
    assert plain(found["pairs"]) == [[1, 2]]
    assert plain(found["cells"]) == ([[3, 1], [5, 0]], [2, 1], [9, 4])
    assert plain(found["list"]) == ([[0]], [7], [1])


def test_batches_of_sequences(function):
    features = {
        "dense": io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "sparse": io.VarLenFeature(tf.string),
        "nested": Ragged(tf.int64, partitions=[Ragged.RowLengths("cuts")]),
    }
    full = sequence(
        dense=[[1], [2]], sparse=[[b"a"], [b"b", b"c"]], nested=[[1, 2], [3]], cuts=[[1, 1], [1]]
    )
    parse = function(lambda x: io.parse_sequence_example(x, None, features))
    context, lists, lengths = parse(tf.constant([full, sequence()]))
    assert (context, {key: plain(x) for key, x in lengths.items()}) == ({}, {"dense": [2, 0]})
    assert plain(lists["dense"]) == [[1, 2], [0, 0]]
    cells = [[0, 0, 0], [0, 1, 0], [0, 1, 1]]
    assert plain(lists["sparse"]) == (cells, [b"a", b"b", b"c"], [2, 2, 2])
    assert plain(lists["nested"]) == [[[[1], [2]], [[3]]], []]


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        (io.FixedLenFeature([2], tf.int64), "required but could not be found in record 1"),
        (io.FixedLenFeature([], tf.int64, 0), "has 2 values in record 0"),
        (io.VarLenFeature(tf.float32), "Data types don't match"),
        (io.FixedLenSequenceFeature([3], tf.int64, True), "not a multiple"),
    ],
)
def test_misfits_name_the_key(wanted, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause) as caught:
        io.parse_example([example(depth=[1, 2]), example()], {"depth": wanted})
    assert "depth" in str(caught.value)


def test_decode_csv(function):
    decode = function(lambda x: io.decode_csv(x, [[], "none", [7]], ";", select_cols=[0, 2, 3]))
    found = decode(tf.constant([["1.5;x;;2"], ['-2;;"a;""b""";;more']]))
    assert [plain(x) for x in found] == [[[1.5], [-2]], [[b"none"], [b'a;"b"']], [[2], [7]]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 in record 1 is not a valid int32"):
        decode(tf.constant([["1;;;1"], ["1;;;2147483648"]]))


def test_decode_raw(function):
    @function
    def decode(x):
        return (
            io.decode_raw(x, tf.uint16),
            io.decode_raw(x, tf.int16, little_endian=False, fixed_length=4),
            io.decode_raw(x, tf.bool, fixed_length=1),
        )

    little, big, flags = map(plain, decode(tf.constant([b"\x02\x01", b"\x00\xff"])))
    assert (little, big, flags) == ([[258], [65280]], [[513, 0], [255, 0]], [[True], [False]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="same size"):
        decode(tf.constant([b"ab", b"abcd"]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="multiple"):
        decode(tf.constant([b"a", b"b"]))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1, b'\x08\x03\x12\x00"\x04\x01\x00\x00\x00'),
        ([True, False], b'\x08\n\x12\x04\x12\x02\x08\x02"\x02\x01\x00'),
        ([b"a", b""], b"\x08\x07\x12\x04\x12\x02\x08\x02B\x01aB\x00"),
        ([[], []], b"\x08\x01\x12\x06\x12\x02\x08\x02\x12\x00"),
    ],
)
def test_serialized_tensors(function, value, message):
    x = tf.constant(value)
    assert function(io.serialize_tensor)(x).numpy() == message
    assert plain(function(lambda y: io.parse_tensor(y, x.dtype))(tf.constant(message))) == value


def test_the_last_listed_value_of_a_tensor_repeats():
    assert plain(io.parse_tensor(b"\x08\x03\x12\x04\x12\x02\x08\x03:\x02\x01\x02", "int32")) == [
        *(1, 2, 2)
    ]


def test_whole_files(function, tmp_path):
    @function
    def round_trip(path, contents):
        io.write_file(path, contents)
        return io.decode_compressed(io.read_file(path), "GZIP"), io.matching_files(path + "*")

    path = str(tmp_path / "new" / "file")
    text, names = round_trip(tf.constant(path), tf.constant(gzip.compress(b"weir")))
    assert (plain(text), plain(names)) == (b"weir", [path.encode()])
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        io.read_file(tmp_path / "absent")


def test_gfile(tmp_path):
    gfile, folder = io.gfile, tmp_path / "a" / "b"
    gfile.makedirs(folder)
    gfile.mkdir(folder)
    with gfile.GFile(folder / "x*", "w") as file:
        file.write("é\r\n")
        file.write(b"last")
        with pytest.raises(tf.errors.PermissionDeniedError):
            file.read()
    assert gfile.GFile(folder / "x*").readlines() == ["é\n", "last"]
    gfile.copy(folder / "x*", folder / ".y")
    with pytest.raises(tf.errors.AlreadyExistsError):
        gfile.rename(folder / "x*", folder / ".y")
    assert gfile.GFile(folder / ".y", "rb").read(2) == "é".encode()
    assert (gfile.listdir(folder), gfile.stat(folder / ".y").length) == ([".y", "x*"], 8)
    assert gfile.glob(tmp_path / "*/?/*") == [str(folder / ".y"), str(folder / "x*")]
    assert gfile.glob(folder / "?\\*") == [str(folder / "x*")]
    assert [names for _, names, _ in gfile.walk(tmp_path)] == [["a"], ["b"], []]
    gfile.remove(folder / ".y")
    gfile.rmtree(tmp_path / "a")
    assert not gfile.exists(folder)
    with pytest.raises(tf.errors.NotFoundError):
        gfile.GFile(folder / ".y").read()


def test_a_parsed_tensor_is_reshaped_to_an_open_dimension_without_python():
    pairs = tf.function(lambda message: tf.reshape(io.parse_tensor(message, tf.int32), [-1, 2]))
    message = io.serialize_tensor([[1, 2, 3], [4, 5, 6]])
    assert plain(pairs(message)) == [[1, 2], [3, 4], [5, 6]]
    stated = tf.function(lambda message: tf.reshape(io.parse_tensor(message, tf.int32), [3, 2]))
    assert pairs.explain(message).count("host call") == stated.explain(message).count("host call")
