"""Paths that are URLs: fsspec's store in memory, and moto's S3 server on loopback."""

import collections
import contextlib
import gzip
import http.client
import http.server
import logging
import os
import sys
import threading
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer

import headrace as tf
from headrace._src.formats.storage import downloads, object_store, requests

Dataset, gfile = tf.data.Dataset, tf.io.gfile


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes requests on to moto, and drops the connection of those that `server.drops` picks."""

    protocol_version, wbufsize = "HTTP/1.1", -1

    def handle_expect_100(self):
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers.get("Range")))
        drop = self.server.drops(self.command, self.path)
        self.close_connection = bool(drop)
        if drop == "request":
            return
        with contextlib.closing(http.client.HTTPConnection(*self.server.moto)) as moto:
            moto.request(self.command, self.path, body, dict(self.headers))
            answer = moto.getresponse()
            content = answer.read()
        if drop == "answer":
            return
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name != "Connection":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if drop == "half" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    import s3fs

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [x for x in os.environ if x.startswith("AWS_") or x.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        moto.start()
        relay = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        relay.moto, relay.seen = moto.get_host_and_port(), []
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        settings = {
            "endpoint_url": f"http://127.0.0.1:{relay.server_port}",
            **{"key": "dummy", "secret": "dummy", "client_kwargs": {"region_name": "eu-west-1"}},
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }
        patch.setitem(fsspec.config.conf, "s3", settings)
        patch.setattr(s3fs.S3FileSystem, "retries", 1)  # So that it is our attempts that count.
        patch.setattr(requests, "PAUSES", (0, 0))
        yield relay
        relay.shutdown()
        moto.stop()


@pytest.fixture
def s3(server):
    server.drops, name = lambda method, path: None, uuid.uuid4().hex
    fsspec.filesystem("s3").mkdir(name)
    server.seen.clear()
    return f"s3://{name}"


@pytest.fixture(params=["memory", "s3"])
def bucket(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield request.getfixturevalue("s3") if request.param == "s3" else f"memory://{uuid.uuid4().hex}"
    assert not os.listdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(downloads, "BLOCK", 1 << 16)


def put(url, content):
    with fsspec.open(url, "wb") as file:
        file.write(content)


LINES = [b"%099d" % number for number in range(6000)]


def lines_at(url):
    put(url, b"\n".join(LINES))
    return tf.data.TextLineDataset(url, buffer_size=1 << 16)


def test_gfile(bucket):
    root = f"{bucket}/run[1]"
    gfile.makedirs(f"{root}/a")
    with gfile.GFile(f"{root}/a/x.txt", "w") as file:
        file.write("weir\n")
        file.flush()
        assert gfile.stat(file.name).length == 5
    with gfile.GFile(f"{root}/a/x.txt", "a") as file:
        file.write("dam\n")
    gfile.copy(f"{root}/a/x.txt", f"{root}/y.txt")
    with pytest.raises(tf.errors.AlreadyExistsError):
        gfile.copy(f"{root}/a/x.txt", f"{root}/y.txt")
    gfile.rename(f"{root}/a", f"{root}/b")
    assert list(gfile.walk(root)) == [(root, ["b"], ["y.txt"]), (f"{root}/b", [], ["x.txt"])]
    assert gfile.listdir(root) == ["b", "y.txt"] and gfile.isdir(f"{root}/b")
    assert gfile.glob(f"{bucket}/*/?/*.txt") == [f"{root}/b/x.txt"]
    with gfile.GFile(f"{root}/b/x.txt") as file:
        assert file.readlines() == ["weir\n", "dam\n"]
        assert (file.seek(2), file.read(2), file.tell()) == (2, "ir", 4)
    gfile.remove(f"{root}/y.txt")
    for absent in (gfile.remove, gfile.stat, gfile.rmtree, gfile.listdir, tf.io.read_file):
        with pytest.raises(tf.errors.NotFoundError, match="y.txt"):
            absent(f"{root}/y.txt")
    gfile.rmtree(root)
    assert not gfile.exists(root)


def test_copies_between_a_disk_and_a_store(s3, tmp_path):
    tf.io.write_file(f"{s3}/a/b", "weir")
    gfile.copy(f"{s3}/a/b", tmp_path / "b")
    gfile.copy(tmp_path / "b", f"{s3}/c")
    assert tf.io.read_file(f"{s3}/c") == b"weir"
    with pytest.raises(tf.errors.OpError, match="copy it"):
        gfile.rename(tmp_path / "b", f"{s3}/d")


def test_a_driver_that_writes_in_place_uploads_under_another_name(tmp_path):
    tf.train.Checkpoint(x=tf.Variable(3)).write(f"local://{tmp_path}/run/c")
    assert tf.train.load_variable(tmp_path / "run/c", "x/.ATTRIBUTES/VARIABLE_VALUE") == 3
    assert len(os.listdir(tmp_path / "run")) == 2


def test_readers(bucket):
    with tf.io.TFRecordWriter(f"{bucket}/0.tfrecord", "GZIP") as writer:
        writer.write(b"weir")
    put(f"{bucket}/t.csv.gz", gzip.compress(b"a,b\n1,x\n"))
    put(f"{bucket}/words", b"mill\nrace\n")
    with fsspec.open(f"{bucket}/table/site=north/0.parquet", "wb") as file:
        pq.write_table(pa.table({"n": [4]}), file)
    records = tf.data.TFRecordDataset(Dataset.list_files(f"{bucket}/*.tfrecord"), "GZIP")
    assert list(records.as_numpy_iterator()) == [b"weir"]
    table = tf.data.experimental.make_csv_dataset(f"{bucket}/*.gz", 1, compression_type="GZIP")
    assert next(table.as_numpy_iterator()) == {"a": [1], "b": [b"x"]}
    rows = tf.data.ParquetDataset(f"{bucket}/table")
    assert list(rows.as_numpy_iterator()) == [{"n": 4, "site": b"north"}]
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        f"{bucket}/words", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    assert tf.lookup.StaticHashTable(words, -1).lookup(tf.constant("race")) == 1


def test_a_manager_keeps_the_newest_and_is_taken_over(bucket):
    weight = tf.Variable(0)
    for _ in range(3):
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(w=weight), f"{bucket}/run", 2)
        weight.assign(-7)
        weight.assign(weight + 1 if manager.restore_or_initialize() else 1)
        manager.save()
    assert weight == 3 and manager.checkpoints == [f"{bucket}/run/ckpt-{n}" for n in (2, 3)]
    assert len(gfile.listdir(f"{bucket}/run")) == 5


def test_saved_datasets_and_caches(bucket):
    Dataset.range(4).save(f"{bucket}/rows")
    assert list(Dataset.load(f"{bucket}/rows").as_numpy_iterator()) == [0, 1, 2, 3]
    put(f"{bucket}/lines", b"weir")
    cached = tf.data.TextLineDataset(f"{bucket}/lines").cache(f"{bucket}/cache")
    assert list(cached.as_numpy_iterator()) == [b"weir"]
    put(f"{bucket}/lines", b"sluice")
    with pytest.warns(tf.data.StaleCacheWarning, match="lines has changed"):
        assert list(cached.as_numpy_iterator()) == [b"weir"]


def test_summaries(bucket):
    with tf.summary.create_file_writer(f"{bucket}/logs").as_default() as writer:
        for step in range(2):
            tf.function(lambda step: tf.summary.scalar("loss", 0.5, step))(np.int64(step))
            writer.flush()
    records = tf.data.TFRecordDataset(gfile.glob(f"{bucket}/logs/*")).as_numpy_iterator()
    events = map(tf.compat.v1.Event.FromString, records)
    assert [(x.step, y.tag) for x in events for y in x.summary.value] == [(0, "loss"), (1, "loss")]


def test_saved_models(bucket):
    put(f"{bucket}/words", b"weir")
    model = tf.Module()
    model.scale, model.words = tf.Variable(3.0), tf.saved_model.Asset(f"{bucket}/words")
    model.apply = tf.function(lambda x: x * model.scale, [tf.TensorSpec([])])
    tf.saved_model.save(model, f"{bucket}/model")
    gfile.remove(f"{bucket}/words")
    loaded = tf.saved_model.load(f"{bucket}/model")
    assert loaded.apply(2.0) == 6 and tf.io.read_file(loaded.words) == b"weir"


def test_a_cache_asks_nothing_about_urls_that_are_mere_text(server, s3, tmp_path):
    assert len(list(Dataset.from_tensor_slices([f"{s3}/x"]).cache(str(tmp_path / "c")))) == 1
    assert not server.seen


def starts(server):
    return [int(span[6:].split("-")[0]) for _, _, span in server.seen if span]


def test_reads_stream_run_ahead_and_resume_in_mid_object(server, s3, small_blocks):
    rows = lines_at(f"{s3}/lines").batch(100)
    first, second = rows.as_numpy_iterator(), rows.as_numpy_iterator()
    next(first)
    assert max(starts(server)) < 200_000
    for _ in range(39):
        next(first)
    second.set_state(first.get_state())
    assert np.concatenate(list(first)).tolist() == LINES[4000:]
    assert set(collections.Counter(starts(server)).values()) == {1}
    server.seen.clear()
    assert np.concatenate(list(second)).tolist() == LINES[4000:]
    assert min(set(starts(server)) - {0}) > 300_000

    server.seen.clear()
    download = downloads.Download(f"{s3}/lines")
    download.read(0, 3 << 16)
    for block in list(download._blocks.values()):
        block.result()
    assert max(starts(server)) > 3 << 16


@pytest.mark.parametrize("how", ["request", "half"])
def test_dropped_connections_lose_nothing(server, s3, small_blocks, how):
    rows, drops = lines_at(f"{s3}/lines"), iter([None, how, None, None, how, None, how])
    server.drops = lambda method, path: method == "GET" and next(drops, None)
    assert list(rows.as_numpy_iterator()) == LINES and next(drops, "all") == "all"


def test_an_iterator_keeps_its_place_while_the_store_is_down(server, s3, small_blocks):
    iterator, found = lines_at(f"{s3}/lines").as_numpy_iterator(), []
    found.append(next(iterator))
    server.drops = lambda method, path: "request"
    with pytest.raises(tf.errors.UnavailableError, match="lines"):
        found.extend(iterator)
    for question in (gfile.exists, tf.train.latest_checkpoint, lambda x: gfile.glob(x + "/*")):
        with pytest.raises(tf.errors.UnavailableError):  # Silence is not absence.
            question(f"{s3}/run")
    server.drops = lambda method, path: None
    assert [*found, *iterator] == LINES


def test_an_object_that_is_replaced_is_not_read_half_and_half(bucket, small_blocks):
    iterator = iter(lines_at(f"{bucket}/lines"))
    next(iterator)
    put(f"{bucket}/lines", b"\n".join(reversed(LINES)))
    with pytest.raises(tf.errors.AbortedError, match="replaced"):
        list(iterator)


@pytest.mark.parametrize("how", ["request", "answer"])
@pytest.mark.parametrize("room", range(4))
def test_a_save_that_is_cut_off_leaves_a_whole_checkpoint(server, s3, room, how):
    x, y = tf.Variable(1), tf.Variable(1)
    checkpoint, uploads = tf.train.Checkpoint(x=x, y=y), []
    checkpoint.write(f"{s3}/best")
    x.assign(2), y.assign(2)

    def drops(method, path):
        uploads.extend([path] * (method == "PUT"))
        return method == "PUT" and len(uploads) > room and how

    server.drops = drops
    with contextlib.suppress(tf.errors.UnavailableError):
        checkpoint.write(f"{s3}/best")
    assert len(uploads) > room
    checkpoint.read(f"{s3}/best")
    assert int(x) == int(y) == (2 if room + (how == "answer") >= 2 else 1)


def test_a_long_upload_appears_whole_or_not_at_all(server, s3, monkeypatch):
    monkeypatch.setattr(object_store, "PART", 5 << 20)
    content = bytes(range(256)) * (41 << 10)
    tf.io.write_file(f"{s3}/long", "old")
    server.drops = lambda method, path: "partNumber=2" in path and "request"
    with pytest.raises(tf.errors.UnavailableError):
        tf.io.write_file(f"{s3}/long", content)
    assert tf.io.read_file(f"{s3}/long") == b"old"
    server.drops = lambda method, path: None
    tf.io.write_file(f"{s3}/long", content)
    assert tf.io.read_file(f"{s3}/long").numpy() == content


def test_a_missing_bucket_is_not_made(s3):
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.Checkpoint(x=tf.Variable(1)).save(f"{s3}-misspelt/run")


def test_a_missing_driver_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(tf.errors.UnimplementedError, match="install gcsfs"):
        gfile.exists("gs://bucket/x")
    for write in (tf.train.Checkpoint().save, Dataset.range(1).save, tf.io.TFRecordWriter):
        with pytest.raises(tf.errors.UnimplementedError, match="nowhere"):
            write("nowhere://bucket/run")
    assert not os.listdir()
