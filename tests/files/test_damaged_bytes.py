"""Seeded property tests: on damaged input, each native parser agrees with its slow model."""

import base64
import functools
import gzip
import random
import re
import zlib

import file_models as models
import numpy as np
import pytest
from file_models import ROUNDS, damaged, outcomes

import headrace as tf

SIZES = [1, 2, 3, 7, 40, None]


def cases(count):
    return (random.Random(seed) for seed in range(count * ROUNDS))


def for_each_size(make):
    """Datasets to choose from. Each reads its file anew whenever it is iterated."""
    return [make(buffer_size=size) for size in SIZES]


def number_after(word, error):
    return int(re.search(rf"{word} (\d+)", str(error))[1])


def test_tfrecords(saved, tiny_reads):
    datasets = for_each_size(functools.partial(tf.data.TFRecordDataset, saved(b"")))
    for rng in cases(150):
        records = [rng.randbytes(rng.choice([0, 1, 7, 8, 9, 70])) for _ in range(rng.randrange(6))]
        data = damaged(rng, b"".join(map(models.frame, records)))
        saved(data)
        found = outcomes(rng.choice(datasets))
        assert all(type(x) in (bytes, tf.errors.DataLossError) for x in found)
        found = [x if isinstance(x, bytes) else number_after("offset", x) for x in found]
        assert found == list(models.tfrecords(data)), data


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_records_are_right_up_to_an_error(saved, tiny_reads, compression):
    bits = {"GZIP": 31, "ZLIB": 15}[compression]
    datasets = for_each_size(functools.partial(tf.data.TFRecordDataset, saved(b""), compression))
    for rng in cases(60):
        records = [rng.randbytes(3) * rng.randrange(30) for _ in range(rng.randrange(1, 9))]
        whole = zlib.compress(b"".join(map(models.frame, records)), wbits=bits)
        data = damaged(rng, whole)
        inflater, plain, is_whole = zlib.decompressobj(bits), b"", False
        try:
            for byte in data:
                plain += inflater.decompress(bytes([byte]))
            is_whole = not data or (inflater.eof and not inflater.unused_data.strip(b"\0"))
        except zlib.error:
            pass
        saved(data)
        found = outcomes(rng.choice(datasets))
        expected = [x for x in models.tfrecords(plain) if isinstance(x, bytes)]
        assert [x for x in found if isinstance(x, bytes)] == expected, data
        assert is_whole or isinstance(found[-1], tf.errors.DataLossError), data


def test_fixed_length_records(saved, tiny_reads):
    for rng in cases(60):
        data, size = rng.randbytes(rng.randrange(30)), rng.randrange(1, 5)
        header, footer = rng.randrange(4), rng.randrange(4)
        packs = rng.random() < 0.5
        path = saved(gzip.compress(data) if packs else data)
        found = outcomes(
            tf.data.FixedLengthRecordDataset(
                path, size, header, footer, rng.choice(SIZES), "GZIP" if packs else None
            )
        )
        body = len(data) - header - footer
        if body < 0 or body % size:
            assert isinstance(found.pop(), tf.errors.DataLossError)
        assert found == [data[header + i * size :][:size] for i in range(body // size)]


def test_lines(saved, tiny_reads):
    datasets = for_each_size(functools.partial(tf.data.TextLineDataset, saved(b"")))
    for rng in cases(150):
        text = "".join(rng.choices(["a", "bcdefghij", "é", "水", "😀", "\n", "\r\n", " "], k=12))
        data = b"first\n" + damaged(rng, text.encode(), b"\r\n\x80\xc3\xed\xf4a")
        *lines, last = data.split(b"\n")
        expected = []
        for number, line in enumerate([*lines, last] if last.strip(b"\r") else lines, 1):
            is_text = line.decode(errors="ignore").encode() == line
            expected.append(line.replace(b"\r", b"") if is_text else number)
        saved(data)
        found = outcomes(rng.choice(datasets))
        assert [x if isinstance(x, bytes) else number_after(", line", x) for x in found] == expected


def random_table(rng, rows):
    texts = [b"", b"weir", b'"a,b"', b'"up\r\nstream"', b'"""x"""', b'""', b"NA"]
    lines = [b"%d,%s,%s" % (rng.randrange(-9, 999), *rng.choices(texts, k=2)) for _ in range(rows)]
    return damaged(rng, rng.choice([b"\n", b"\r\n", b"\n\n"]).join(lines), b'",\r\n 7x-')


def converted(fields):
    if fields is None or len(fields) != 3 or not re.fullmatch(rb"\s*[-+]?\d{1,9}\s*", fields[0]):
        return None
    return int(fields[0]), *(b"?" if text in (b"", b"NA") else text for text in fields[1:])


def test_csv_files(saved, tiny_reads):
    table = functools.partial(tf.data.experimental.CsvDataset, saved(b""), [tf.int32, "?", "?"])
    datasets = for_each_size(functools.partial(table, header=True, na_value="NA"))
    for rng in cases(300):
        data = b"n,a,b\n" + random_table(rng, rng.randrange(5))
        saved(data)
        rows = rng.choice(datasets)
        found = [x if isinstance(x, tuple) else number_after(", line", x) for x in outcomes(rows)]
        expected = [converted(fields) or line for line, fields in models.csv_rows(data)][1:]
        assert found == expected, data


def test_csv_strings():
    for rng in cases(300):
        data = random_table(rng, 1)
        rows = list(models.csv_rows(data))
        is_one_row = len(rows) == 1 and not re.search(rb"\A[ ]*[\r\n]|[\r\n][ ]*\Z", data)
        expected = converted(rows[0][1]) if is_one_row else None
        try:
            found = tf.io.decode_csv(data, [tf.int32, "?", "?"], na_value="NA")
        except tf.errors.InvalidArgumentError:
            assert expected is None, data
        else:
            assert tuple(x.numpy() for x in found) == expected, data


DTYPES = {"n": tf.int64, "a_rather_long_key": tf.float32, "exactly8": tf.string, "": tf.int64}


def random_feature(rng, dtype):
    count = rng.choice([0, 2, 2, 2, 40])
    if dtype is tf.string:
        values = [rng.randbytes(rng.randrange(5)) for _ in range(count)]
        return tf.train.Feature(bytes_list={"value": values})
    if dtype is tf.float32:
        return tf.train.Feature(float_list={"value": [rng.random() for _ in range(count)]})
    values = [rng.randrange(-2, 2 ** rng.randrange(64)) for _ in range(count)]
    return tf.train.Feature(int64_list={"value": values})


def listed(values):
    array = values.numpy()
    return (array.view(np.uint32) if values.dtype is tf.float32 else array).tolist()


def agree(parse, model, record):
    try:
        expected = model()
    except ValueError:
        with pytest.raises(tf.errors.InvalidArgumentError):
            parse()
    else:
        assert parse() == expected, record


def check_example(record, key, dtype):
    def values():
        return models.feature_values(models.feature_map(record).get(key.encode(), b""), dtype)

    def fixed():
        if len(values() or []) != 2:
            raise ValueError("count")
        return values()

    def parse(feature):
        return listed(tf.io.parse_single_example(record, {key: feature})[key])

    agree(lambda: parse(tf.io.RaggedFeature(dtype)), lambda: values() or [], record)
    agree(lambda: parse(tf.io.FixedLenFeature([2], dtype)), fixed, record)


def test_examples():
    for rng in cases(400):
        chosen = rng.sample(sorted(DTYPES), rng.randrange(1, 5))
        # One message for each key, so that their order does not hang on protobuf's hashing.
        parts = [{"feature": {key: random_feature(rng, DTYPES[key])}} for key in chosen]
        record = b"".join(tf.train.Example(features=x).SerializeToString() for x in parts)
        key = rng.choice(chosen)
        check_example(damaged(rng, record), key, DTYPES[key])


def check_sequence(record, dtype):
    def model():
        steps = models.messages(models.feature_map(record, 2).get(b"k", b""), 1)
        return [models.feature_values(step, dtype) or [] for step in steps]

    def parse():
        features = {"k": tf.io.RaggedFeature(dtype)}
        rows = tf.io.parse_single_sequence_example(record, None, features)[1]["k"]
        values, bounds = listed(rows.values), rows.row_splits.numpy()
        return [values[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]

    agree(parse, model, record)


def test_sequence_examples():
    for rng in cases(200):
        dtype = rng.choice([tf.int64, tf.float32, tf.string])
        steps = [random_feature(rng, dtype) for _ in range(rng.randrange(4))]
        lists = {"feature_list": {"k": {"feature": steps}}}
        record = tf.train.SequenceExample(feature_lists=lists).SerializeToString()
        check_sequence(damaged(rng, record), dtype)


def test_base64():
    for rng in cases(200):
        data, pad = rng.randbytes(rng.randrange(9)), rng.random() < 0.5
        text = base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"=")
        assert tf.io.encode_base64(data, pad).numpy() == text
        text = damaged(rng, text, b"=A_-+\xff")
        if re.fullmatch(rb"([\w-]{4})*([\w-]{2}(==)?|[\w-]{3}=?)?", text):
            assert tf.io.decode_base64(text).numpy() == base64.urlsafe_b64decode(text + b"==")
        else:
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.io.decode_base64(text)


def test_serialized_tensors_parse_natively_as_protobuf_does():
    def flat(record):
        return tf.reshape(tf.io.parse_tensor(record, tf.int32), [4])

    def matrix(record):
        return tf.ensure_shape(tf.io.parse_tensor(record, tf.int32), [None, None])

    def outcome(parse, record):
        try:
            x = parse(tf.constant(record))
        except tf.errors.InvalidArgumentError:
            return None
        return x.shape, x.numpy().tolist()

    pairs = [(parse, tf.function(parse)) for parse in (flat, matrix)]
    for rng in cases(300):
        x = tf.constant(rng.choice([[[1, 2], [3, 4]], [5, 6, 7, 8], 1, [[]]]), tf.int32)
        record = damaged(rng, tf.io.serialize_tensor(x).numpy(), b"\0\1\2\3\4\x08\x12\x22:\xff")
        for eager, compiled in pairs:
            assert outcome(compiled, record) == outcome(eager, record), record
