"""Hash tables: files, changes in program order, threads and checkpoints."""

import threading

import numpy as np
import pytest

import headrace as tf

MutableHashTable = tf.lookup.experimental.MutableHashTable
LINE, NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


def as_dict(table):
    return dict(zip(*(part.numpy().tolist() for part in table.export()), strict=True))


def from_file(path, text, *args, **kwargs):
    path.write_bytes(text)
    return tf.lookup.TextFileInitializer(str(path), *args, **kwargs)


def test_a_static_table_is_captured_and_takes_ragged_and_sparse_keys(function):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)

    @function
    def encode(lines):
        words = tf.strings.split(lines)
        return table[words], tf.sparse.to_dense(table.lookup(words.to_sparse()))

    ragged, dense = encode(tf.constant(["b x a", "", "a"]))
    assert ragged.to_list() == [[2, -1, 1], [], [1]]
    assert dense.numpy().tolist() == [[2, -1, 1], [0, 0, 0], [1, 0, 0]]
    with pytest.raises(TypeError, match="string"):
        table.lookup(tf.constant([1]))


def test_tables_can_be_made_inside_a_function(function):
    @function
    def look_up(key):
        entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.5, 2.5])
        hashed = tf.lookup.StaticVocabularyTable(None, 1)
        return tf.lookup.StaticHashTable(entries, 0.0).lookup(key), hashed.lookup(key)

    assert [float(x) for x in look_up(tf.constant("b"))] == [2.5, 0]


def test_text_files_give_lines_numbers_and_columns(tmp_path):
    path = tmp_path / "words"
    lines = from_file(path, b"x\r\ny z\nw\n", tf.string, LINE, tf.int64, NUMBER, 2, " ", None, 5)
    assert as_dict(tf.lookup.StaticHashTable(lines, -1)) == {b"x": 5, b"y z": 6}
    columns = from_file(path, b"a,1,0.5\nb,2,2", tf.int64, 1, tf.float32, 2, delimiter=",")
    assert as_dict(tf.lookup.StaticHashTable(columns, -1)) == {1: 0.5, 2: 2.0}


@pytest.mark.parametrize(
    ("text", "size", "message"),
    [(b"a\t1\n\n", None, "empty"), (b"a\n", None, "no column"), (b"a\t1", 2, "has 1 lines")],
)
def test_a_bad_text_file_is_explained(tmp_path, text, size, message):
    entries = from_file(tmp_path / "words", text, tf.string, 0, tf.int64, 1, size)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.lookup.StaticHashTable(entries, -1)


@pytest.mark.parametrize("as_key", [int, lambda number: b"%d" % number])
def test_a_mutable_table_behaves_as_a_dict(function, as_key):
    table = MutableHashTable(tf.int64 if as_key is int else tf.string, tf.int32, -1)

    @function
    def step(added, values, dropped, wanted):
        table.insert(added, values)
        table.remove(dropped)
        return table.lookup(wanted), table.size()

    random, model = np.random.default_rng(0), {}
    for _ in range(200):
        drawn = [list(map(as_key, row)) for row in random.integers(-40, 40, (3, 5))]
        values = random.integers(0, 1000, 5).tolist()
        model.update(zip(drawn[0], values, strict=True))
        model = {key: value for key, value in model.items() if key not in drawn[1]}
        added, dropped, wanted = (tf.constant(keys, table.key_dtype) for keys in drawn)
        found, size = step(added, tf.constant(values), dropped, wanted)
        assert found.numpy().tolist() == [model.get(key, -1) for key in drawn[2]]
        assert size == len(model)
    assert as_dict(table) == model


def test_a_loop_builds_a_vocabulary(function):
    table = MutableHashTable(tf.string, tf.int64, -1)

    @function
    def learn(text):
        for word in tf.strings.split(text):
            if table.lookup(word) < 0:
                table.insert(word, table.size())

    learn(tf.constant(" ".join(f"w{n % 30}" for n in range(100))))
    assert as_dict(table) == {b"w%d" % n: n for n in range(30)}


def test_values_may_be_vectors_with_defaults_of_their_own():
    table = MutableHashTable(tf.int32, tf.float32, [0.0, -1.0])
    table.insert([[7]], [[[1.0, 2.0]]])
    assert table.lookup([7, 8]).numpy().tolist() == [[1, 2], [0, -1]]
    assert table.lookup([8], dynamic_default_values=[[5.0, 6.0]]).numpy().tolist() == [[5, 6]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not fit"):
        table.insert([1, 2], [[1.0, 2.0]])


def test_threads_share_a_mutable_table():
    table = MutableHashTable(tf.int64, tf.int64, -1)

    def fill(first):
        for key in range(first, 1200, 4):
            table.insert(key, key * key)

    threads = [threading.Thread(target=fill, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert as_dict(table) == {key: key * key for key in range(1200)}


def test_a_checkpoint_holds_a_mutable_table_unless_told_not_to(tmp_path):
    kept, skipped = (MutableHashTable(tf.string, tf.int64, 0, checkpoint=c) for c in (True, False))
    checkpoint = tf.train.Checkpoint(kept=kept, skipped=skipped)
    kept.insert("a", 1)
    path = checkpoint.write(str(tmp_path / "tables"))
    for table in (kept, skipped):
        table.insert("b", 2)
    checkpoint.read(path)
    assert (as_dict(kept), as_dict(skipped)) == ({b"a": 1}, {b"b": 2})


def test_dense_table_refuses_its_reserved_keys(function):
    table = tf.lookup.experimental.DenseHashTable(tf.int32, tf.int32, -7, 0, -1)

    @function
    def keep_later(keys):
        table.insert(keys, keys * 10)
        table.erase(keys[:1])
        return table.lookup(keys)

    assert keep_later(tf.constant([1, 2])).numpy().tolist() == [-7, 20]
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty_key"):
        keep_later(tf.constant([0, 2]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_vocabulary_has_any_line_ends(tmp_path, end):
    (tmp_path / "words").write_bytes(end.join(["mill", "race", ""]).encode())
    words = tf.lookup.TextFileInitializer(tmp_path / "words", tf.string, LINE, tf.int64, NUMBER)
    assert tf.lookup.StaticHashTable(words, -1).lookup(tf.constant("race")) == 1
