"""Situations that users have met: objects, odd containers, callbacks and everyday files."""

import collections
import gc
import warnings
import weakref

import numpy as np
import pytest
from media_files import bmp, gif, png, wav

import headrace as tf

Dataset = tf.data.Dataset


def plain(value):
    return value.numpy().tolist()


def assert_right_or_told(run, expected, line):
    """The eager result will do, or else a warning or a refusal that shows the line."""
    found, said = None, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = run()
        except Exception as refusal:
            said.append(str(refusal))
    said += [warnings.formatwarning(w.message, w.category, w.filename, w.lineno) for w in caught]
    assert found == expected or any(line in text for text in said)


# Wrong results, with no error


def test_recomputed_first_block_trains_its_variable(function):
    weight = tf.Variable(3.0)
    block = tf.recompute_grad(lambda x: tf.reduce_sum(x * weight))

    @function
    def slope(batch):
        with tf.GradientTape() as tape:
            loss = block(batch) + weight * weight
        return tape.gradient(loss, weight)

    assert plain(slope(tf.constant([1.0, 4.0]))) == 5 + 6


def test_mapping_that_is_not_a_dict_is_sliced_by_its_values():
    encoded = collections.UserDict(ids=[[4, 9], [7, 1]], mask=[[1, 1], [1, 0]])
    rows = Dataset.from_tensor_slices((encoded, [0, 1]))
    found = [(plain(row["ids"]), plain(row["mask"]), plain(label)) for row, label in rows]
    assert found == [([4, 9], [1, 1], 0), ([7, 1], [1, 0], 1)]


def test_attribute_written_by_a_method_is_never_silently_frozen(function):
    class Pond:
        def __init__(self):
            self.level = tf.constant(0.0)

        @function
        def pour(self, litres):
            self.level = self.level + litres
            return self.level

    pond = Pond()
    assert_right_or_told(
        lambda: [plain(pond.pour(tf.constant(2.0))) for _ in range(3)],
        [2, 4, 6],
        "self.level = self.level + litres",
    )


def test_attribute_changed_between_calls_is_never_silently_stale(function):
    class Gate(tf.Module):
        def __init__(self):
            super().__init__()
            self.is_open = True

        @function
        def __call__(self, flow):
            return flow if self.is_open else tf.zeros_like(flow)

    def run():
        gate = Gate()
        before = plain(gate(tf.constant(3.0)))
        gate.is_open = False
        return [before, plain(gate(tf.constant(3.0)))]

    assert_right_or_told(run, [3, 0], "self.is_open")


def test_attrs_instance_is_an_argument_by_its_fields(function):
    attrs = pytest.importorskip("attrs")

    @attrs.define
    class Particle:
        place: object
        speed: object

    @function
    def moved(particle):
        return particle.place + particle.speed

    particle = Particle(tf.constant(0.0), tf.constant(1.5))
    for _ in range(3):
        particle.place = moved(particle)
    assert plain(particle.place) == 4.5


def test_container_subclass_keeps_its_attributes(function):
    class Readings(list):
        scale = 1

    @function
    def total(readings):
        return tf.add_n(list(readings)) * readings.scale

    readings = Readings([tf.constant(2), tf.constant(3)])
    readings.scale = 10
    assert plain(total(readings)) == 50


def test_one_list_given_as_two_arguments_stays_one_list(function):
    @function
    def log_and_sum(log, terms, value):
        log.append(value)
        return tf.add_n(terms)

    values = [tf.constant(1)]
    assert plain(log_and_sum(values, values, tf.constant(20))) == 21


@pytest.mark.beyond
def test_recomputed_dropout_has_the_gradient_of_its_own_mask(function):
    block = tf.recompute_grad(lambda x: tf.nn.dropout(x, 0.5))

    @function
    def result_and_slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = block(x)
        return y, tape.gradient(y, x)

    result, slope = result_and_slope(tf.ones([64]))
    assert plain(slope) == plain(result)


def test_transparent_pixel_of_a_gif_is_black(function):
    content = gif([[255, 255, 255], [200, 0, 0]], [[0, 1]], transparent=0)
    decode = function(lambda content: tf.io.decode_gif(content))
    assert plain(decode(tf.constant(content))) == [[[[0, 0, 0], [200, 0, 0]]]]


def test_png_marked_as_srgb_turns_grey_in_linear_light(function):
    content = png(3, 2, [255, 0, 0, 0, 255, 0, 0, 0, 255], sRGB=b"\0")
    decode = function(lambda content: tf.io.decode_png(content, channels=1))
    assert decode(tf.constant(content)).numpy().ravel() == pytest.approx([147, 200, 95], abs=2)


def test_bmp_of_32_bits_has_four_channels(function):
    content = bmp(2, 32, [30, 20, 10, 128, 3, 2, 1, 255])
    decode = function(lambda content: tf.io.decode_bmp(content))
    assert plain(decode(tf.constant(content))) == [[[10, 20, 30, 128], [1, 2, 3, 255]]]


# Errors where TensorFlow gives a result


def test_custom_gradient_around_a_numpy_function(function):
    @tf.custom_gradient
    def cube(x):
        return tf.numpy_function(lambda a: a**3, [x], tf.float32), lambda up: up * 3 * x * x

    @function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = cube(x)
        return tape.gradient(y, x)

    assert plain(slope(tf.constant([1.0, 2.0]))) == [3, 12]


def test_batch_of_images_from_a_callback_is_flipped(function):
    @function
    def augment(images):
        brighter = tf.numpy_function(lambda a: a + 1, [images], tf.float32)
        return tf.image.flip_left_right(brighter)

    assert plain(augment(tf.constant([[[[1.0], [5.0]]]]))) == [[[[6], [2]]]]


def test_mapping_with_a_constructor_of_its_own_is_an_argument(function):
    class Table(dict):
        def __init__(self, title, **columns):
            super().__init__(**columns)
            self.title = title

    @function
    def area(table):
        return table["width"] * table["depth"]

    assert plain(area(Table("canal", width=tf.constant(4), depth=tf.constant(3)))) == 12


def test_csv_header_may_leave_out_the_column_of_row_names(tmp_path):
    path = tmp_path / "flows.csv"
    path.write_text('"flow","gates"\n"north",1.5,2\n"south",0.25,4\n')
    rows = tf.data.experimental.CsvDataset(str(path), ["", 0.0, 0], header=True)
    assert list(rows.as_numpy_iterator()) == [(b"north", 1.5, 2), (b"south", 0.25, 4)]


def test_map_fn_over_the_rows_of_a_sparse_tensor(function):
    @function
    def row_sums(table):
        return tf.map_fn(lambda row: tf.reduce_sum(row.values), table, fn_output_signature=tf.int32)

    table = tf.SparseTensor([[0, 0], [0, 2], [2, 1]], [1, 2, 7], [3, 3])
    assert plain(row_sums(table)) == [3, 0, 7]


def test_object_that_converts_itself_to_a_tensor(function):
    class Positive:
        def __init__(self):
            self.root = tf.Variable(3.0)

        def __tf_tensor__(self, dtype=None, name=None):
            return tf.square(self.root)

    scale = Positive()
    assert plain(function(lambda x: tf.multiply(scale, x))(tf.constant(2.0))) == 18


def test_tensor_takes_an_attribute():
    depths = tf.constant([1.0, 2.0])
    depths.unit = "m"
    assert depths.unit == "m"


# Time and memory


def test_loader_that_keeps_a_dataset_of_its_own_generator_is_freed():
    class Loader:
        def __init__(self):
            self.rows = Dataset.from_generator(self.read, output_signature=tf.TensorSpec([]))

        def read(self):
            yield 1.0

    dropped = []
    for _ in range(6):
        loader = Loader()
        assert list(loader.rows.as_numpy_iterator()) == [1]
        dropped.append(weakref.ref(loader))
    del loader
    for _ in range(3):
        gc.collect()
    assert sum(reference() is not None for reference in dropped) <= 2


# Missing names


def test_extension_type_enters_and_leaves_a_function(function):
    class Span(tf.experimental.ExtensionType):
        low: tf.Tensor
        high: tf.Tensor

    @function
    def widened(span, margin):
        return Span(span.low - margin, span.high + margin)

    span = widened(Span(tf.constant(2), tf.constant(5)), tf.constant(1))
    assert (plain(span.low), plain(span.high)) == (1, 6)


def test_forward_mode_gives_a_directional_derivative(function):
    @function
    def along(x, direction):
        with tf.autodiff.ForwardAccumulator(x, direction) as forward:
            y = x * tf.reduce_sum(x)
        return forward.jvp(y)

    assert plain(along(tf.constant([1.0, 2.0]), tf.constant([1.0, 0.0]))) == [4, 2]


def test_wav_is_decoded(function):
    decode = function(lambda content: tuple(tf.audio.decode_wav(content)))
    sound, rate = decode(tf.constant(wav(8000, 1, [0, 16384, -32768])))
    assert (plain(sound), plain(rate)) == ([[0], [0.5], [-1]], 8000)


def test_webp_is_decoded_by_its_own_op(function):
    content = bytes.fromhex(  # Two pixels, lossless.
        "5249464620000000574542505650384c140000002f010000000f702dd841fec7fffc070f32a2ff01"
    )
    decode = function(lambda content: tf.io.decode_webp(content))
    assert plain(decode(tf.constant(content))) == [[[[200, 10, 30], [0, 90, 255]]]]


def test_sparse_ids_are_embedded_and_averaged(function):
    table = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 10.0]])
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], tf.constant([0, 2, 1], tf.int64), [2, 2])
    embed = function(lambda ids: tf.nn.embedding_lookup_sparse(table, ids, None, combiner="mean"))
    assert plain(embed(ids)) == [[3, 6], [3, 4]]


def test_regular_expression_names_a_script(function):
    spaced = function(lambda text: tf.strings.regex_replace(text, r"\p{Han}", r" \0"))
    assert spaced(tf.constant("mill水車")).numpy().decode() == "mill 水 車"


def test_python_state_is_checkpointed(tmp_path):
    class Epoch(tf.train.experimental.PythonState):
        number = 0

        def serialize(self):
            return str(self.number)

        def deserialize(self, text):
            self.number = int(text)

    saved, restored = Epoch(), Epoch()
    saved.number = 7
    path = tf.train.Checkpoint(epoch=saved).save(str(tmp_path / "run"))
    tf.train.Checkpoint(epoch=restored).restore(path)
    assert restored.number == 7


def test_keras_helper_makes_windows_of_a_series():
    windows = tf.keras.utils.timeseries_dataset_from_array(np.arange(4), None, 3)
    assert [plain(batch) for batch in windows] == [[[0, 1, 2], [1, 2, 3]]]
