"""Readers as iterators: names, order, saved states, resources and faults."""

import ctypes
import gzip
import os
import pathlib
import threading
import tracemalloc
import zlib

import pytest
from file_models import frame, outcomes

import headrace as tf
from headrace._src.kernel import compiler, jit, target
from headrace._src.kernel.code import Code
from headrace._src.runtime.files import crc

Dataset, Lines, Records = tf.data.Dataset, tf.data.TextLineDataset, tf.data.TFRecordDataset


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def open_files(folder):
    links = [os.path.join("/proc/self/fd", name) for name in os.listdir("/proc/self/fd")]
    return [link for link in links if os.path.realpath(link).startswith(str(folder))]


@pytest.fixture
def three(saved):
    return [saved(b"a\nb\nc", "1.txt"), saved(b"d\n", "2.txt"), saved(b"e\nf\n", "3.txt")]


def test_names_in_every_form(three):
    paths = [pathlib.Path(name) for name in three]
    for names in (three, paths, tf.constant([three]), Dataset.from_tensor_slices(three)):
        assert b"".join(listed(Lines(names))) == b"abcdef"
    assert listed(Lines(paths[1])) == listed(Lines("file://" + three[1])) == [b"d"]
    assert listed(Lines([])) == []
    with pytest.raises(TypeError, match="filenames"):
        Lines([1])


def test_parallel_reads_take_turns(three, tmp_path):
    assert b"".join(listed(Lines(three, num_parallel_reads=2))) == b"adbcef"
    files = Dataset.list_files(tmp_path / "*.txt", shuffle=False)
    assert b"".join(listed(files.interleave(Lines, cycle_length=3))) == b"adebfc"


def test_files_are_listed_and_read_inside_a_function(function, three, tmp_path):
    @function
    def count(pattern):
        total = 0
        for line in Lines(Dataset.list_files(pattern)):
            total += tf.strings.length(line)
        return total

    assert count(tf.constant(str(tmp_path / "*.txt"))) == 6
    assert count(tf.constant(str(tmp_path / "[^1].txt"))) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"No files matched.*\*\.csv"):
        count(tf.constant(str(tmp_path / "*.csv")))


def test_a_file_that_cannot_be_read_raises_and_is_left(three, tmp_path):
    found = outcomes(Lines([str(tmp_path / "none"), str(tmp_path), "nowhere://b/x", three[1]]))
    kinds = ["NotFoundError", "FailedPreconditionError", "UnimplementedError", "bytes"]
    assert [type(x).__name__ for x in found] == kinds
    assert "none" in str(found[0])
    assert "Lines(" in str(found[0])


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("kind", ["records", "csv"])
def test_state_restores_at_every_place_even_after_errors(saved, kind, compression):
    pack = gzip.compress if compression else bytes
    if kind == "records":
        contents = [frame(b"a") + frame(b"bb") + b"junk", b"", frame(b"") + frame(b"c")]
    else:
        contents = ['n,s\n1,"a\nb"\n\nx,c\n3,d'.encode("utf-16"), b"n,s\n", b'n,s\n4,e\n5,"']
    names = [saved(pack(content), f"part{i}") for i, content in enumerate(contents)]
    if kind == "records":
        dataset = Records(names, compression)
    else:
        dataset = tf.data.experimental.CsvDataset(names, [0, ""], compression, header=True)

    def rest(iterator, states):
        found = []
        while True:
            states.append(iterator.get_state())
            try:
                found.append(str(next(iterator)))
            except tf.errors.OpError as error:
                found.append(str(error))
            except StopIteration:
                return found

    states, other = [], iter(dataset)
    whole = rest(iter(dataset), states)
    assert len(whole) == 5
    for place, state in enumerate(states):
        other.set_state(state)
        assert rest(other, []) == whole[place:]


def test_a_file_that_shrank_since_the_state_was_saved(saved):
    iterator = iter(Lines(saved(b"one\ntwo\n")))
    next(iterator)
    iterator.set_state(iterator.get_state())
    saved(b"x")
    with pytest.raises(tf.errors.DataLossError, match="ends before"):
        next(iterator)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_files_close_at_their_end_and_with_their_iterator(three, tmp_path):
    iterator = iter(Lines(three))
    next(iterator)
    assert len(open_files(tmp_path)) == 1
    del iterator
    assert open_files(tmp_path) == []
    iterator = iter(Lines(three))
    assert len(list(iterator)) == 6
    assert open_files(tmp_path) == []


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_memory_does_not_follow_the_size_of_the_file(saved, compression):
    data = (b"x" * 999 + b"\n") * 20_000
    lines = Lines(saved(gzip.compress(data, 1) if compression else data), compression)
    count = tf.function(lambda: lines.reduce(0, lambda total, _: total + 1))
    count()
    tracemalloc.start()
    try:
        assert count() == 20_000
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_records_longer_than_a_read(saved, tmp_path):
    long = os.urandom(1000) * 3000
    with tf.io.TFRecordWriter(tmp_path / "long", "ZLIB") as writer:
        for record in (b"a", long, b"b"):
            writer.write(record)
    assert listed(Records(tmp_path / "long", "ZLIB")) == [b"a", long, b"b"]
    assert listed(Lines(saved(b"x" * 3_000_000 + b"\ny"))) == [b"x" * 3_000_000, b"y"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_parents_place_alone(saved):
    lines = [b"%d" % number for number in range(40_000)]
    path = saved(gzip.compress(b"\n".join(lines), 0))
    iterator = Lines(path, "GZIP", buffer_size=1).as_numpy_iterator()
    next(iterator)
    if (child := os.fork()) == 0:
        try:
            os._exit(list(iterator) != lines[1:])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert list(iterator) == lines[1:]


def test_a_pipe_gives_each_line_as_it_comes_and_lets_python_run(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    seen = threading.Semaphore(0)

    def feed():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            for line in (b"a\n", b"b\n"):
                pipe.write(line)
                pipe.write(b"" if seen.acquire(timeout=60) else b"stuck\n")

    thread = threading.Thread(target=feed, daemon=True)
    thread.start()
    found = []
    for line in Lines(tmp_path / "pipe").as_numpy_iterator():
        found.append(line)
        seen.release()
    thread.join()
    assert found == [b"a", b"b"]


@pytest.mark.parametrize(
    ("length", "cause"), [(2**30, "truncated"), (2**30 + 1, "limit"), (2**64 - 1, "limit")]
)
def test_a_vast_length_is_not_allocated(saved, length, cause):
    first, error = outcomes(Records(saved(frame(b"a") + frame(b"b", length))))
    assert (first, type(error)) == (b"a", tf.errors.DataLossError)
    assert "offset 17" in str(error)
    assert cause in str(error)


def test_an_unfinished_stream_raises_after_its_whole_lines(saved):
    deflater = zlib.compressobj(wbits=31)
    data = deflater.compress(b"a\nb\nhalf") + deflater.flush(zlib.Z_SYNC_FLUSH)
    *lines, error = outcomes(Lines(saved(data, "cut.gz"), "GZIP"))
    assert (lines, type(error)) == ([b"a", b"b"], tf.errors.DataLossError)
    assert "cut.gz, line 3, at offset 4" in str(error)


def test_compression_is_named_when_it_was_left_out(saved):
    path = saved(gzip.compress(frame(b"a")) * 2, "two.gz")
    assert listed(Records(path, "AUTO")) == [b"a", b"a"]
    for dataset in (Records(path), Lines(path)):
        assert 'compression_type="GZIP"' in str(outcomes(dataset)[0])


def test_a_flushed_writer_can_be_read_and_a_closed_one_refuses(tmp_path):
    options = tf.io.TFRecordOptions("GZIP", compression_level=1)
    writer = tf.io.TFRecordWriter(tmp_path / "out", options)
    writer.write("é")
    writer.flush()
    assert outcomes(Records(tmp_path / "out", "GZIP"))[0] == "é".encode()
    writer.close()
    assert listed(Records(tmp_path / "out", "GZIP")) == ["é".encode()]
    with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
        writer.write(b"")


def test_checksum_without_the_cpus_instruction():
    def generate(code):
        code.target = code.target._replace(features="")
        compiler.define(code, crc.crc32c)

    library = jit.Library(jit.begin("crc32c by table", generate), [crc.crc32c.symbol])
    number = ctypes.c_int64
    call = ctypes.CFUNCTYPE(number, ctypes.c_char_p, number, number)
    assert call(library.addresses[crc.crc32c.symbol])(b"123456789", 9, 0) == 0xE3069283


def test_checksum_assembles_for_arm():
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    arm = target.Target("aarch64-unknown-linux-gnu", "generic", "+crc")
    code = Code(arm)
    compiler.define(code, crc.crc32c)
    assert "aarch64.crc32cx" in str(code.module)
    assert target.assemble(str(code.module), arm, True)
