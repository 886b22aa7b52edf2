"""`tf.print`, whose expected texts are TensorFlow's, and `tf.nest`."""

import collections
import sys

import pytest

import headrace as tf


def test_print_formats(function, capsys):
    @function
    def show(grid):
        tf.print(tf.constant([1, 2.5, 1e-7, 1 / 3, 123456789]), tf.constant(1 / 3, tf.float64))
        tf.print({"b": tf.constant(True), "a": (grid[0, :2], 2.0)}, [tf.constant('a"\n'), "x"])
        tf.print(tf.constant("é"))
        tf.print(grid, summarize=1)
        tf.print(tf.reshape(grid[:2, :2], [2, 1, 2]), tf.ragged.constant([[1, 2], [3]]))
        tf.print("row", grid[0], sep="=", end="!", summarize=-1, output_stream=sys.stdout)

    show(tf.reshape(tf.range(21), [3, 7]))
    printed = capsys.readouterr()
    assert printed.out == "row=[0 1 2 3 4 5 6]!"
    assert printed.err.splitlines() == [
        "[1 2.5 1e-07 0.333333343 123456792] 0.33333333333333331",
        """{'a': ([0 1], 2.0), 'b': 1} ["a\\"\\n", 'x']""",
        "é",
        *["[[0 ... 6]", " ...", " [14 ... 20]]"],
        *["[[[0 1]]", "", " [[7 8]]] [[1, 2], [3]]"],
    ]


def test_print_appends_to_a_file(function, tmp_path):
    log = function(lambda x: tf.print(x, output_stream=f"file://{tmp_path}/log"))
    log(tf.constant(1))
    log(tf.constant(2))
    assert (tmp_path / "log").read_text() == "1\n2\n"
    with pytest.raises(ValueError, match="Unsupported output stream"):
        tf.print(1, output_stream="nowhere")


def test_nest_sorts_keys_and_keeps_containers():
    Point = collections.namedtuple("Point", "x y")
    nest = collections.OrderedDict(b=Point(1, None), a=["text", {2}])
    assert tf.nest.flatten(nest) == ["text", {2}, 1, None]
    packed = tf.nest.pack_sequence_as(nest, [0, 1, 2, 3])
    assert list(packed.items()) == [("b", Point(2, 3)), ("a", [0, 1])]
    assert tf.nest.map_structure(max, {"a": 1, "b": 5}, {"b": 2, "a": 3}) == {"a": 3, "b": 5}
    assert [tf.nest.is_nested(x) for x in ("ab", {}, tf.ones([2]))] == [False, True, False]


def test_nest_expands_composites_on_request():
    nest = [tf.ragged.constant([[1], [2, 3]]), tf.Variable(1)]
    assert len(tf.nest.flatten(nest)) == 2
    parts = tf.nest.flatten(nest, expand_composites=True)
    rows, variable = tf.nest.pack_sequence_as(nest, parts, expand_composites=True)
    assert (len(parts), rows.to_list(), variable is nest[1]) == (3, [[1], [2, 3]], True)


@pytest.mark.parametrize(
    ("first", "second", "error"),
    [([1], (1,), TypeError), ([1], [1, 2], ValueError), ({"a": 1}, {"b": 1}, ValueError)],
)
def test_nest_reports_different_structures(first, second, error):
    with pytest.raises(error, match="same nested structure"):
        tf.nest.assert_same_structure(first, second)
