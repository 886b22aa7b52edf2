"""The rarer kinds of compression."""

import gzip
import zlib

import pyarrow as pa
import pytest

import headrace as tf

RECORDS = [b"%d" % number * 900 for number in range(300)]


@pytest.mark.parametrize("kind", ["SNAPPY", "ZSTD"])
def test_records_in_blocks(tmp_path, kind):
    path = tmp_path / "records"
    with tf.io.TFRecordWriter(path) as writer:
        for record in RECORDS:
            writer.write(record)
    plain = path.read_bytes()
    blocks = [pa.compress(part, kind, asbytes=True) for part in (plain[:999], plain[999:])]
    content = b"".join((len(x).to_bytes(4) if kind == "SNAPPY" else b"") + x for x in blocks)
    path.write_bytes(content)
    records = tf.data.TFRecordDataset(path, kind, buffer_size=1)
    assert list(records.as_numpy_iterator()) == RECORDS
    assert tf.io.decode_compressed(content, kind) == plain
    for damaged in (content[:-9], content[:4] + b"\xff" * 20 + content[24:]):
        path.write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError, match=kind):
            list(records)


def test_flush_mode_finish_keeps_the_stream_open(tmp_path):
    options = tf.io.TFRecordOptions("GZIP", zlib.Z_FINISH)
    with tf.io.TFRecordWriter(tmp_path / "records", options) as writer:
        writer.write(b"weir")
        writer.write(b"dam")
    assert b"dam" in gzip.decompress((tmp_path / "records").read_bytes())
