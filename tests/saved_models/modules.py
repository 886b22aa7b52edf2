"""Modules to exchange. Both libraries run this file, so it gets `tf` as an argument."""

import collections
import os

import numpy as np
from ops.table import array, sample

CASES = {}
USES = {}  # For some cases, what else must work on the loaded object.
X = sample("float32", 4, 3, low=-1, high=1)
WORDS = array(["Mill race", "a WEIR too", "", "née 12"], "string")


def vocabulary_file():
    """TensorFlow keeps this path in a model, so it is a relative one."""
    return os.path.relpath(os.path.join(os.path.dirname(__file__), "words.txt"))


def case(build):
    """`build(tf, model)` fills a Module, and gives a function and the arguments of some calls.

    The first dimension of each argument is unknown.
    """

    def save(tf, folder):
        model = tf.Module()
        function, *calls = build(tf, model)
        calls = [{name: tf.constant(x) for name, x in call.items()} for call in calls]
        specs = [
            tf.TensorSpec([None, *x.shape[1:]] if x.shape.rank else [], x.dtype, name)
            for name, x in calls[0].items()
        ]
        model.serve = tf.function(function, input_signature=specs)
        tf.saved_model.save(model, folder, signatures=model.serve)

        def named(result):
            items = result if isinstance(result, list | tuple) else [result]
            return {f"output_{at}": y for at, y in enumerate(items)}

        return [(call, named(model.serve(*call.values()))) for call in calls]

    CASES[build.__name__] = save
    return build


def uses(name):
    return lambda use: USES.setdefault(name, use)


@case
def loops(tf, model):
    model.mix = tf.Variable(sample("float32", 3, 3))

    def relax(x, steps):
        kept = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for step in tf.range(steps):
            if step == 1:
                continue
            x = tf.tanh(x @ model.mix) if step % 2 == 0 else x * 0.5
            kept = kept.write(kept.size(), tf.reduce_sum(x, 1))
            if step > 5:
                break
        return x, kept.stack()

    return relax, {"x": X, "steps": 4}, {"x": X[:1], "steps": 20}


@case
def recurrence(tf, model):
    model.mix = tf.Variable(sample("float32", 3, 3))

    def repeat(x, steps):
        for _ in tf.range(steps):
            x = tf.tanh(x @ model.mix)
        return x

    return repeat, {"x": X, "steps": 3}


@uses("recurrence")
def _differentiate_a_loop(tf, loaded):
    with tf.GradientTape() as tape:
        found = tf.reduce_sum(loaded.serve(tf.constant(X), tf.constant(1)))
    expected = X.T @ (1 - np.tanh(X @ loaded.mix.numpy()) ** 2)
    np.testing.assert_allclose(tape.gradient(found, loaded.mix), expected, 1e-3, 1e-5)


@case
def functional(tf, model):
    model.scale = tf.Variable(0.5)

    def run(x, which):
        def grow(n, rows):
            return n + 1, tf.concat([rows, rows[-1:] * 2], 0)

        loose = [tf.TensorShape([]), tf.TensorShape([None, 3])]
        return [
            tf.map_fn(lambda row: tf.sort(row) * model.scale, x),
            tf.scan(lambda a, b: a * model.scale + b, x),
            tf.foldl(lambda a, b: a - b, x),
            tf.vectorized_map(lambda row: tf.reduce_max(row) * row, x),
            tf.switch_case(which, [lambda: x, lambda: x[1:], lambda: -x * model.scale]),
            tf.while_loop(lambda n, _: n < which, grow, [0, x], loose)[1],
        ]

    return run, *({"x": X[: 2 + at], "which": at} for at in (0, 1, 2, 5))


@case
def counter(tf, model):
    model.count = tf.Variable(0, dtype=tf.int64)
    model.seen = tf.Variable(tf.zeros([5]))
    model.last = tf.Variable(tf.zeros([0], tf.int32), shape=[None])

    def note(ids):
        before = model.count.read_value()
        for item in ids:
            if item > 0:
                model.count.assign_add(1)
        model.seen.scatter_nd_add(ids[:, None], tf.ones_like(ids, tf.float32))
        model.seen[0].assign(-1.0)
        model.last.assign(ids)
        return before, model.count + 0, model.seen + 0, model.last + 0

    return note, {"ids": [1, 0, 4, 1]}, {"ids": [2]}


@case
def training_step(tf, model):
    model.filters = tf.Variable(sample("float32", 2, 2, 1, 3) / 4)
    model.weights = tf.Variable(sample("float32", 3, 2) / 4)

    def step(images, labels):
        variables = [model.filters, model.weights]
        with tf.GradientTape() as tape:
            x = tf.nn.max_pool2d(
                tf.nn.relu(tf.nn.conv2d(images, variables[0], 1, "SAME")), 2, 2, "VALID"
            )
            logits = tf.reduce_mean(x, [1, 2]) @ variables[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(0.5 * gradient)
        return loss

    return step, *[{"images": sample("float32", 3, 4, 4, 1), "labels": [0, 1, 1]}] * 3


@case
def gradient_of_a_loop(tf, model):
    def slope(x, steps):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for step in tf.range(steps):
                y = tf.sin(y) * x if step > 0 else y + 1
        return tape.gradient(y, x)

    return slope, {"x": X, "steps": 3}


@case
def tables(tf, model):
    lookup, index = tf.lookup, tf.lookup.TextFileIndex
    source = lookup.TextFileInitializer(
        vocabulary_file(), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    model.ids = lookup.StaticVocabularyTable(source, 3)
    model.names = lookup.StaticHashTable(lookup.KeyValueTensorInitializer([0, 2], ["a", "c"]), "?")
    model.counts = lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    model.counts.insert(["mill"], tf.constant([10], tf.int64))
    model.dense = lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0, 0.0], -1, -2, 8)
    model.dense.insert(tf.constant([1], tf.int64), [[1.0, 2.0]])
    model.notes = tf.saved_model.Asset(vocabulary_file())

    def encode(lines):
        words = tf.strings.split(tf.strings.lower(lines)).flat_values
        ids = model.ids.lookup(words)
        model.counts.insert(words, model.counts.lookup(words) + 1)
        found = [model.names.lookup(tf.cast(ids, tf.int32)), model.dense.lookup(ids)]
        return ids, *found, model.counts.lookup(words), tf.io.read_file(model.notes)

    return encode, {"lines": WORDS}, {"lines": WORDS[:1]}


@uses("tables")
def _find_the_asset(tf, loaded):
    path = loaded.notes.asset_path.numpy()
    assert b"assets" in path and tf.io.read_file(path) == b"mill\nrace\nweir\n"


@case
def strings(tf, model):
    def edit(lines):
        text = tf.strings
        words = text.split(text.regex_replace(text.strip(lines), "[aeiou]+", r"<\0>"))
        return [
            text.reduce_join(text.ngrams(words, 2), -1, separator="|"),
            text.unicode_decode(text.upper(lines, "utf-8"), "UTF-8").to_tensor(-1),
            text.join([text.substr(lines, 0, 3), text.as_string(text.length(lines) / 2, 1)], "-"),
            text.to_hash_bucket_fast(lines, 100),
            text.format("{} lines", tf.size(lines)),
            tf.io.encode_base64(lines + "!"),
            tf.where(lines == "", "empty", lines),
        ]

    return edit, {"lines": WORDS}


def _example(tf, **features):
    def feature(values):
        kind = {int: "Int64", float: "Float", bytes: "Bytes"}[type(values[0])]
        listed = getattr(tf.train, f"{kind}List")(value=values)
        return tf.train.Feature(**{f"{kind.lower()}_list": listed})

    found = tf.train.Features(feature={name: feature(x) for name, x in features.items()})
    return tf.train.Example(features=found).SerializeToString(deterministic=True)


@case
def parsing(tf, model):
    def parse(records, lines):
        features = {
            "flow": tf.io.FixedLenFeature([2], tf.float32),
            "name": tf.io.FixedLenFeature([], tf.string, "none"),
            "ids": tf.io.VarLenFeature(tf.int64),
            "more": tf.io.RaggedFeature(tf.int64),
            "steps": tf.io.FixedLenSequenceFeature([], tf.float32, True),
        }
        found = tf.io.parse_example(records, features)
        first = tf.io.parse_single_example(records[0], features)
        return [
            *(found["flow"], found["name"], tf.sparse.to_dense(found["ids"]), found["steps"]),
            *(found["more"].to_tensor(-1), first["flow"], first["ids"].values),
            *tf.io.decode_csv(lines, [0, 1.5, "x"]),
        ]

    records = [
        _example(tf, flow=[1.0, 2.0], ids=[3, 4, 5], steps=[0.5], more=[1, 2]),
        _example(tf, flow=[3.0, 4.0], name=[b"weir"]),
    ]
    return parse, {"records": records, "lines": ["1,2.5,a", '2,,"b,c"']}


@case
def pictures(tf, model):
    def prepare(files):
        def one(data):
            return tf.image.resize(tf.io.decode_png(data, 3), [4, 4]) / 255

        x = tf.map_fn(one, files, fn_output_signature=tf.float32)
        return tf.image.per_image_standardization(tf.image.flip_left_right(x))

    images = [sample("uint8", 5 + size, 7, 3, low=0, high=255) for size in range(2)]
    return prepare, {"files": [tf.io.encode_png(x).numpy() for x in images]}


@case
def composite_results(tf, model):
    def split(lines):
        words = tf.strings.split(lines)
        return words, tf.strings.length(words).to_sparse()

    return split, {"lines": WORDS}


@case
def ragged_map(tf, model):
    def edit(lines):
        words, spec = tf.strings.split(lines), tf.RaggedTensorSpec
        backwards = tf.map_fn(
            lambda x: x[::-1], words, fn_output_signature=spec([None], tf.string, 0)
        )
        letters = tf.map_fn(
            tf.strings.bytes_split, words, fn_output_signature=spec([None, None], tf.string)
        )
        return backwards.to_tensor(), letters.to_tensor()

    return edit, {"lines": WORDS}


@case
def detector(tf, model):
    def best(boxes, scores):
        every = tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 2, 3)
        return *every, tf.image.non_max_suppression(boxes[0], scores[0, :, 0], 3, 0.1)

    boxes, scores = (sample("float32", 2, 6, size, low=0, high=1) for size in (4, 3))
    return best, {"boxes": boxes, "scores": scores}


@case
def not_a_number(tf, model):
    def tests(x):
        return tf.math.is_nan(x), ~(x < 1), x != x, x == x, tf.math.is_finite(x)

    return tests, {"x": array([0, 2, np.nan, np.inf], "float32")}


@case
def nothing_to_search(tf, model):
    def rank(x):
        return tf.searchsorted(tf.sort(tf.boolean_mask(x, x > 0)), x)

    return rank, {"x": X[:, 0]}, {"x": -abs(X[:, 0])}


@case
def unlabelled_speech(tf, model):
    def loss(x, labels, steps, counts):
        with tf.GradientTape() as tape:
            tape.watch(x)
            losses = tf.nn.ctc_loss(labels, x, counts, steps, False, blank_index=1)
        return losses, tape.gradient(losses, x)

    call = {"x": sample("float32", 3, 4, 3), "labels": [[0, 2], [2, 1], [2, 2]], "steps": [4, 3, 2]}
    return loss, call | {"counts": [2, 0, 1]}, call | {"counts": [0, 0, 0], "steps": [4, 0, 1]}


@case
def gradient_ops(tf, model):
    model.filters = tf.Variable(sample("float32", 2, 2, 2))
    model.rows = tf.Variable(sample("float32", 5, 2))
    model.boxes = tf.Variable([[0.1, 0.15, 0.8, 0.9]])
    model.top = tf.Variable([0.6, 0.8])
    resize, quantization = tf.image.resize, tf.quantization

    def pooling_slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.max_pool2d(x, 2, 2, "SAME") ** 2
        return tape.gradient(y, x)

    def filled(x):
        cells = tf.SparseTensor([[0, 0], [2, 1]], x[0, 0, 0], [4, 2])
        return tf.sparse.fill_empty_rows(cells, x[0, 1, 1, 0])[0].values

    def slopes(x):
        sources, ids = [x, *model.trainable_variables], ([3, 1, 3], [0, 0, 2])
        with tf.GradientTape() as tape:
            tape.watch(x)
            results = [
                *(resize(x, [6, 3], method) for method in ("bilinear", "nearest", "bicubic")),
                resize(x, [2, 3], antialias=True),
                tf.image.crop_and_resize(x, model.boxes, [0], [2, 3]),
                tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "REFLECT"),
                tf.nn.local_response_normalization(x, 1, 2.0),
                tf.nn.dilation2d(x, model.filters, [1] * 4, "SAME", "NHWC", [1] * 4),
                quantization.fake_quant_with_min_max_args(x, -0.5, 0.7),
                quantization.fake_quant_with_min_max_vars(x, -0.5, model.top[0]),
                quantization.fake_quant_with_min_max_vars_per_channel(x, -model.top, model.top),
                tf.sparse.segment_mean(model.rows, *ids),
                tf.sparse.segment_sqrt_n(model.rows, *ids, sparse_gradient=True),
                pooling_slope(x),
                filled(x),
            ]
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in results)
        return [tf.convert_to_tensor(slope) for slope in tape.gradient(loss, sources)]

    return slopes, {"x": np.random.default_rng(0).uniform(-1, 1, (2, 4, 5, 2)).astype("float32")}


@case
def random_numbers(tf, model):
    model.generator = tf.random.Generator.from_seed(1)

    def are_plausible(x):
        draws = [
            *(tf.random.normal([4000]), (tf.random.uniform([4000]) - 0.5) * 12**0.5),
            *(model.generator.normal([4000]), tf.random.stateless_normal([4000], [1, 2])),
            tf.nn.dropout(tf.ones([4000]), 0.5) - 1,
            tf.cast(tf.random.uniform([4000], 0, 2, tf.int32) * 2 - 1, tf.float32),
            tf.cast(tf.random.categorical([[0.0, 0.0]], 4000)[0] * 2 - 1, tf.float32),
            tf.random.gamma([4000], 1.0) - 1,
            tf.random.poisson([4000], 1.0) - 1,
        ]
        mean, variance = tf.nn.moments(tf.stack(draws), [1])
        mixed = tf.random.shuffle(tf.range(100))
        is_mixed = tf.reduce_any(mixed != tf.range(100)) & (tf.reduce_sum(mixed) == 4950)
        differ = tf.random.normal([]) != tf.random.normal([])
        return abs(mean) < 0.15, abs(variance - 1) < 0.4, is_mixed, differ

    return are_plausible, {"x": X}


@case
def custom_gradient(tf, model):
    model.scale = tf.Variable(2.0)

    @tf.custom_gradient
    def rounded(x):
        return tf.round(x), lambda upstream: upstream * 3

    @tf.custom_gradient
    def signs(x):
        def gradient(upstream, variables):
            return upstream * x * model.scale, [tf.reduce_sum(upstream)]

        return tf.sign(x) * model.scale, gradient

    return lambda x: rounded(x * model.scale) + signs(x + 1), {"x": X}


@uses("custom_gradient")
def _follow_the_custom_gradient(tf, loaded):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.serve(x)
    by_x, by_scale = tape.gradient(y, [x, loaded.scale])
    np.testing.assert_allclose(by_x, 6 + (X + 1) * 2, 1e-5)
    np.testing.assert_allclose(by_scale, 3 * X.sum() + X.size, 1e-5)


@case
def any_rank(tf, model):
    model.scale = tf.Variable([1.0, 2.0, 3.0])
    model.of_any_rank = tf.function(
        lambda x: tf.reduce_sum(tf.concat([tf.nn.relu(x) * model.scale, x[..., :0]], -1), -1),
        [tf.TensorSpec(None)],
    )
    return model.of_any_rank, {"x": X}


@uses("any_rank")
def _call_with_other_ranks(tf, loaded):
    for x in (X[0], X[None]):
        expected = (np.maximum(x, 0) * [1, 2, 3]).sum(-1)
        np.testing.assert_allclose(loaded.of_any_rank(tf.constant(x)), expected, 1e-5)


Pair = collections.namedtuple("Pair", "low high")


@case
def parts(tf, model):
    class Layer(tf.Module):
        def __init__(self, scale):
            self.scale = tf.Variable(scale, name="scale")

        @tf.function
        def __call__(self, x, training=False):
            return x * self.scale + (1.0 if training else 0.0)

    model.layers = [Layer(2.0), Layer(3.0)]
    model.by_name = {"first": model.layers[0], "step": tf.Variable(7, trainable=False)}
    model.pair = (tf.Variable("mill"), tf.Variable([True, False]))
    offset = tf.constant(np.arange(2000, dtype="float32"))
    for training in (False, True):
        model.layers[0](tf.zeros([2]), training=training)
    model.layers[0].__call__.get_concrete_function(tf.TensorSpec([None, None]))
    model.bounds = tf.function(
        lambda rows: {"pair": Pair(rows["a"] - offset[1], rows["b"][0]), "none": None},
        [{"a": tf.TensorSpec([]), "b": [tf.TensorSpec([None], tf.int32)]}],
    )
    model.row_sums = tf.function(lambda x: tf.reduce_sum(x, 1), [tf.RaggedTensorSpec([None, None])])
    model.dense = tf.function(lambda x: tf.sparse.to_dense(x), [tf.SparseTensorSpec([None, 3])])
    model.reset = tf.function(lambda: model.by_name["step"].assign(0), [])
    model.half = tf.function(lambda x: x / 2).get_concrete_function(tf.TensorSpec([None]))
    return lambda x: model.layers[1](model.layers[0](x)), {"x": X}


@uses("parts")
def _use_the_parts(tf, loaded):
    first, x = loaded.layers[0], tf.constant([1.0, 2.0])
    assert first is loaded.by_name["first"] and len(loaded.layers) == 2
    assert loaded.pair[0].numpy() == b"mill" and loaded.pair[1].numpy().tolist() == [True, False]
    assert first.scale.trainable and not loaded.by_name["step"].trainable
    assert first(x).numpy().tolist() == [2, 4] and first(x, True).numpy().tolist() == [3, 5]
    first.scale.assign(10.0)
    assert first(x[None], training=False).numpy().tolist() == [[10, 20]]
    found = loaded.bounds({"a": tf.constant(5.0), "b": [tf.constant([1, 2])]})
    assert found["none"] is None and found["pair"].low == 4
    assert found["pair"].high.numpy().tolist() == [1, 2]
    assert loaded.row_sums(tf.ragged.constant([[1.0, 2.0], []])).numpy().tolist() == [3, 0]
    sparse = tf.SparseTensor([[0, 1]], [5.0], [1, 3])
    assert loaded.dense(sparse).numpy().tolist() == [[0, 5, 0]]
    assert loaded.by_name["step"] == 7 and loaded.reset() == 0 and loaded.by_name["step"] == 0
    assert loaded.half(x).numpy().tolist() == [0.5, 1]


def _fixed_batch(tf, folder):
    model = tf.Module()
    model.serve = tf.function(lambda x: x - tf.reduce_mean(x, 0), [tf.TensorSpec(X.shape)])
    tf.saved_model.save(model, folder, signatures=model.serve)
    return [({"x": tf.constant(X)}, model.serve(X))]


CASES["fixed_batch"] = _fixed_batch


def _composite_signature(tf, folder):
    """A signature takes a ragged or sparse tensor as its parts."""
    model = tf.Module()
    specs = tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, 3])
    model.serve = tf.function(
        lambda rows, cells: tf.reduce_sum(rows, 1) + tf.sparse.reduce_sum(cells, 1), specs
    )
    tf.saved_model.save(model, folder, signatures=model.serve)
    rows, cells = tf.ragged.constant([[1.0, 2.0], []]), tf.SparseTensor([[1, 1]], [5.0], [2, 3])
    names = "rows rows_1 cells cells_1 cells_2".split()
    flat = rows.values, rows.row_splits, cells.indices, cells.values, cells.dense_shape
    return [(dict(zip(names, flat, strict=True)), model.serve(rows, cells))]


CASES["composite_signature"] = _composite_signature
