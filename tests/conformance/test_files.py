"""Records, CSV and text: as TensorFlow writes them, as people save them, and damaged."""

import gzip
import re
import zlib
from pathlib import Path

import pytest
from conformance.pulling import drain, plain, pulled

import headrace as tf

Dataset = tf.data.Dataset
INTEROP = Path(__file__).resolve().parent.parent / "interop"
EXAMPLES = INTEROP / "examples.tfrecord"
SUFFIXES = {"": "", "GZIP": ".gz", "ZLIB": ".zz"}
THIRD_RECORD = 211  # its offset in EXAMPLES


def write(path, content):
    path.write_bytes(content)
    return str(path)


def record_id(record):
    return tf.io.parse_single_example(record, {"id": tf.io.FixedLenFeature([], tf.int64)})["id"]


def damaged_at_third_record(folder, damage):
    content = bytearray(EXAMPLES.read_bytes())
    if damage == "cut":
        del content[THIRD_RECORD + 40 :]
    else:
        content[THIRD_RECORD + {"length": 5, "payload": 40}[damage]] ^= 0x10
    return write(folder / "damaged.tfrecord", content)


# Records


@pytest.mark.parametrize("compression", SUFFIXES)
def test_fixed_features_written_by_tensorflow(function, compression):
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
        "position": tf.io.FixedLenFeature([2], tf.float32),
        "depth": tf.io.FixedLenFeature([], tf.float32, default_value=9.0),
    }
    records = tf.data.TFRecordDataset(str(EXAMPLES) + SUFFIXES[compression], compression)
    rows = records.map(lambda record: tf.io.parse_single_example(record, features))
    assert drain(function, rows.batch(5)) == [
        {
            "id": [1, -2, 2**40, 4, 5],
            "name": [b"alder", "écluse".encode(), b"", b"\x00\xff\n", b"weir"],
            "position": [[0.5, -1.25], [8, 0.125], [-3, 1024], [0, 6.5], [1, 2]],
            "depth": [2.5, 9, 0.75, 9, -4],
        }
    ]


def test_variable_features_as_sparse_ragged_and_padded(function):
    @function
    def tags(source):
        batch = next(source)
        sparse = tf.io.parse_example(batch, {"tags": tf.io.VarLenFeature(tf.int64)})["tags"]
        ragged = tf.io.parse_example(batch, {"tags": tf.io.RaggedFeature(tf.int64)})["tags"]
        padding = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True, default_value=7)
        padded = tf.io.parse_example(batch, {"tags": padding})["tags"]
        return sparse.indices, tf.sparse.to_dense(sparse), ragged, padded

    batches = tf.data.TFRecordDataset(str(EXAMPLES)).batch(5)
    indices, dense, ragged, padded = plain(tags(iter(batches)))
    assert indices == [[0, 0], [0, 1], [0, 2], [2, 0], [3, 0], [3, 1]]
    assert dense == [[3, 1, 4], [0, 0, 0], [-1, 0, 0], [300, 2**62, 0], [0, 0, 0]]
    assert ragged == [[3, 1, 4], [], [-1], [300, 2**62], []]
    assert padded == [[3, 1, 4], [7, 7, 7], [-1, 7, 7], [300, 2**62, 7], [7, 7, 7]]


def test_sequence_examples_written_by_tensorflow(function):
    def parse(record):
        context, lists = tf.io.parse_single_sequence_example(
            record,
            {"gauge": tf.io.FixedLenFeature([], tf.string)},
            {"readings": tf.io.FixedLenSequenceFeature([2], tf.float32)},
        )
        return context["gauge"], lists["readings"], tf.shape(lists["readings"])

    rows = tf.data.TFRecordDataset(str(INTEROP / "sequences.tfrecord")).map(parse)
    assert drain(function, rows) == [
        (b"north", [[1, 0.5], [2, 1.5], [3, 2.5]], [3, 2]),
        (b"east", [[-1, 4]], [1, 2]),
        (b"south", [], [0, 2]),
    ]


@pytest.mark.parametrize(
    ("key", "shape", "dtype"),
    [("depth", [], tf.float32), ("tags", [3], tf.int64)],
    ids=["absent", "wrong_length"],
)
def test_record_that_does_not_fit_its_features_names_the_key(function, key, shape, dtype):
    features = {key: tf.io.FixedLenFeature(shape, dtype)}
    records = tf.data.TFRecordDataset(str(EXAMPLES))
    stream = pulled(function, records.map(lambda row: tf.io.parse_single_example(row, features)))
    assert next(stream) == {key: {"depth": 2.5, "tags": [3, 1, 4]}[key]}
    with pytest.raises(tf.errors.InvalidArgumentError, match=key):
        next(stream)


@pytest.mark.parametrize("compression", SUFFIXES)
def test_written_records_have_tensorflows_bytes(tmp_path, compression):
    path = tmp_path / "copy"
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in tf.data.TFRecordDataset(str(EXAMPLES)).as_numpy_iterator():
            writer.write(record)
    inflate = {"": bytes, "GZIP": gzip.decompress, "ZLIB": zlib.decompress}[compression]
    assert inflate(path.read_bytes()) == EXAMPLES.read_bytes()


@pytest.mark.parametrize("damage", ["cut", "length", "payload"])
def test_damaged_record_raises_after_the_good_ones_or_is_skipped(function, tmp_path, damage):
    path = damaged_at_third_record(tmp_path, damage)
    stream = pulled(function, tf.data.TFRecordDataset(path).map(record_id).prefetch(4))
    assert [next(stream), next(stream)] == [1, -2]
    with pytest.raises(tf.errors.DataLossError):
        next(stream)

    # The records after the damage may be salvaged or not; the next file must be read whole.
    tolerant = tf.data.TFRecordDataset([path, str(EXAMPLES)]).ignore_errors().map(record_id)
    ids = drain(function, tolerant)
    assert (ids[:2], ids[-5:]) == ([1, -2], [1, -2, 2**40, 4, 5])
    assert ids[2:-5] in ([], [4, 5])


@pytest.mark.beyond
def test_damaged_record_is_reported_with_file_and_offset(function, tmp_path):
    path = damaged_at_third_record(tmp_path, "payload")
    with pytest.raises(tf.errors.DataLossError) as caught:
        drain(function, tf.data.TFRecordDataset([str(EXAMPLES), path]))
    assert "damaged.tfrecord" in str(caught.value)
    numbers = re.findall(r"\d+", str(caught.value).replace(path, ""))
    assert {THIRD_RECORD, THIRD_RECORD + 12} & set(map(int, numbers))  # its header or its payload


def test_fixed_length_records_decode_to_flipped_images(function, tmp_path):
    path = write(tmp_path / "tiles.bin", b"HEAD" + bytes(range(10)) + b"END")

    def decode(record):
        raw = tf.io.decode_raw(record, tf.uint8)
        png = tf.io.encode_png(tf.reshape(raw[1:], [2, 2, 1]))
        return raw[0], tf.image.flip_left_right(tf.io.decode_png(png, channels=1))[..., 0]

    tiles = tf.data.FixedLengthRecordDataset(path, 5, header_bytes=4, footer_bytes=3).map(decode)
    assert drain(function, tiles) == [(0, [[2, 1], [4, 3]]), (5, [[7, 6], [9, 8]])]


# Text and CSV


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_text_files_by_pattern_with_headers_and_no_last_newline(function, tmp_path, newline):
    write(tmp_path / "b.csv", newline.join([b"n,word", b"3,weir", b""]))
    write(tmp_path / "a.csv", newline.join([b"n,word", b"1,mill", b"2,race"]))
    write(tmp_path / "c.txt", b"not a table")
    rows = (
        Dataset.list_files(str(tmp_path / "*.csv"), shuffle=False)
        .flat_map(lambda path: tf.data.TextLineDataset(path).skip(1))
        .map(lambda line: tuple(tf.io.decode_csv(line, [0, ""])))
    )
    assert drain(function, rows) == [(1, b"mill"), (2, b"race"), (3, b"weir")]


@pytest.mark.parametrize("buffer_size", [None, 3])
def test_csv_quotes_hold_newlines_commas_and_quotes(function, tmp_path, buffer_size):
    content = b'note,n\r\n"up\nstream",1\r\n"a,b",2\r\n"the ""race""","3"\r\n,\r\n'
    rows = tf.data.experimental.CsvDataset(
        write(tmp_path / "notes.csv", content), ["none", -1], header=True, buffer_size=buffer_size
    )
    expected = [(b"up\nstream", 1), (b"a,b", 2), (b'the "race"', 3), (b"none", -1)]
    assert drain(function, rows) == expected


@pytest.mark.beyond
@pytest.mark.parametrize("reader", ["lines", "csv", "named_columns"])
def test_byte_order_mark_is_not_data(function, tmp_path, reader):
    path = write(tmp_path / "sheet.csv", "site,flow\nweir,3\n".encode("utf-8-sig"))
    if reader == "lines":
        rows, expected = tf.data.TextLineDataset(path), [b"site,flow", b"weir,3"]
    elif reader == "csv":
        rows = tf.data.experimental.CsvDataset(path, ["", ""])
        expected = [(b"site", b"flow"), (b"weir", b"3")]
    else:
        rows = tf.data.experimental.make_csv_dataset(path, 1, num_epochs=1, shuffle=False)
        expected = [{"site": [b"weir"], "flow": [3]}]
    assert drain(function, rows) == expected


@pytest.mark.beyond
@pytest.mark.parametrize("row", [b"5", b"5,6,7", b"5,six"], ids=["short", "long", "word"])
def test_bad_csv_row_is_reported_with_file_and_line(function, tmp_path, row):
    path = write(tmp_path / "flows.csv", b"a,b\n" + b"1,2\n" * 35 + row + b"\n")
    stream = pulled(function, tf.data.experimental.CsvDataset(path, [0, 0], header=True))
    assert [next(stream) for _ in range(35)] == [(1, 2)] * 35
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        next(stream)
    assert "flows.csv" in str(caught.value)
    assert re.search(r"\b37\b", str(caught.value).replace(path, ""))


# Caches on disk


def test_abandoned_file_cache_is_rebuilt_and_a_whole_one_is_reused(function, tmp_path):
    prefix = str(tmp_path / "cache")
    loads = tf.Variable(0)

    def load(index):
        loads.assign_add(1)
        return index * 3

    def cached():
        return Dataset.range(5).map(load).cache(prefix)

    assert drain(function, cached().take(2)) == [0, 3]
    assert drain(function, cached()) == [0, 3, 6, 9, 12]
    loads.assign(0)
    assert drain(function, cached()) == [0, 3, 6, 9, 12]
    assert loads.numpy() == 0
