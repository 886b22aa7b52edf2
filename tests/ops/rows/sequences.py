"""CTC, edit distance, sets, sampled losses, and the rarer sparse and ragged ops."""

import numpy as np
from ops.rows.ragged import CELLS, R3, SHUFFLED, call, ints, on, sparse
from ops.table import Named, array, row, sample

INVALID = "InvalidArgumentError"
LOGITS = sample("float32", 6, 3, 4, low=-2, high=2)
LABELS = array([[1, 1, 2], [2, 1, 0], [1, 9, 9]], "int32")
COUNTS, STEPS = array([3, 2, 0], "int32"), array([6, 4, 2], "int32")
A = array([[[3, 1, 3], [0, 0, 0]], [[5, 2, 7], [4, 0, 9]]], "int32")
B = array([[[1, 8], [2, 0]], [[0, 0], [9, 4]]], "int32")
WORDS = array([["b", "né", "a", "b"], ["", "ab", "z", "Z"]], "string")
DATA = sample("float64", 4, 2)
TABLE, BIASES, INPUTS = sample("float32", 7, 2), sample("float32", 7), sample("float32", 3, 2) / 4
TRUTH = ints([1, 4], [0, 6], [5, 2])
SAMPLE = ints(4, 3, 0), sample("float32", 3, 2, low=0.1), sample("float32", 3, low=0.1)


def as_sparse(*places):
    """A caller that makes sparse tensors of the arguments at these places."""

    def caller(tf, op, *args, **kwargs):
        args = [tf.sparse.from_dense(x) if n in places else x for n, x in enumerate(args)]
        return op(*args, **kwargs)

    return caller


def frequencies(tf, op, *args, **kwargs):
    tf.random.set_seed(1)
    sampled, of_true, of_sampled = op(*args, **kwargs)
    totals = tf.math.bincount(tf.cast(sampled, tf.int32), of_sampled, minlength=5)
    return of_true / 20_000, totals / 20_000**2


def all_distinct(tf, op, *args, **kwargs):
    """Each expected count tells the number of draws, which must be one whole number."""
    sampled, of_true, of_sampled = op(*args, **kwargs)
    draws = tf.math.log1p(-of_sampled) / tf.math.log(1 - 1 / 30)
    is_whole = tf.reduce_all(abs(draws - tf.round(draws[0])) < 0.1)
    return tf.sort(sampled), is_whole & (draws[0] > 30), of_true == of_sampled[0]


def round_trip(tf, op, x):
    return op(tf.io.serialize_many_sparse(tf.sparse.from_dense(x)), x.dtype, len(x.shape))


def sampler(name, **kwargs):
    each = row(f"random.{name}_candidate_sampler", ints([0, 3]), 2, 20_000, False, 5, **kwargs)
    return each.through(frequencies).within(0.015)


def masked(tf, op, values, indices):
    return op(tf.IndexedSlices(values, indices, tf.constant([9, 2])), [7, 1, 5])


def lstm(op, **options):
    shapes = {"x": (3, 2, 1), "cs_prev": (2, 2), "h_prev": (2, 2), "w": (3, 8), "b": (8,)}
    shapes |= dict.fromkeys(("wci", "wcf", "wco"), (2,))
    inputs = {
        name: sample("float32", *shape, low=-1, high=1, seed=seed)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    return row(f"raw_ops.{op}", seq_len_max=3, **inputs, **options)


COMPILED = [
    row("nn.ctc_loss", LABELS, LOGITS, COUNTS, STEPS).with_gradient(),
    row("nn.ctc_greedy_decoder", LOGITS, STEPS),
    row("nn.ctc_beam_search_decoder", LOGITS, STEPS, 3, 2),
    row("edit_distance", A, B).through(as_sparse(0, 1)),
    row("sets.union", A, B).through(as_sparse(1)),
    row("sets.intersection", WORDS, WORDS[:, 1:3]),
    row("sets.size", A).through(as_sparse(0)),
    row("sparse.segment_mean", DATA, ints(3, 0, 3), ints(0, 2, 2)).with_gradient(),
    sparse("sparse.softmax", CELLS).with_gradient(),
    sparse("sparse.split", CELLS, 3, 1),
    call("ragged.stack_dynamic_partitions", R3, ints(2, 0, 2), 4),
    row(
        "nn.sampled_softmax_loss",
        TABLE,
        BIASES,
        TRUTH,
        INPUTS,
        3,
        7,
        2,
        [x.tolist() for x in SAMPLE],
    ).with_gradient(),
    row("random.uniform_candidate_sampler", ints([7]), 1, 30, True, 30).through(all_distinct),
    *(row("fingerprint", x) for x in (WORDS, LOGITS)),
    row(
        "strings.unicode_script",
        array([[-1, 0, 65, 0x3B1], [0x4E2D, 0x378, 0x10FFFF, 0x110000]], "int32"),
    ),
    sparse("io.serialize_sparse", CELLS),
    row("io.deserialize_many_sparse", A).through(round_trip),
    row("nn.collapse_repeated", array([[3, 4, 4, 3, 1], [1, 1, 2, 2, 5]], "int32"), [4, 3]),
    row("nn.ctc_unique_labels", array([[3, 4, 4, 3], [1, 0, 2, 1]], "int32")),
    row("sparse.mask", sample("float32", 4, 2), array([5, 0, 7, 2], "int32"))
    .through(masked)
    .with_gradient(),
    row(
        "sparse.sampled_addmm",
        array([[0, 2], [1, 1], [1, 0]], "int32"),
        sample("float32", 3),
        [2, 3],
        sample("float32", 2, 4),
        sample("float32", 4, 3),
        2.0,
        0.5,
    ).with_gradient(),
    lstm("BlockLSTMV2").with_numeric_gradient().within(1e-2),  # TensorFlow's mixes up two gates.
]
EAGER = [
    row(
        "nn.ctc_loss", LABELS - 1, LOGITS.swapaxes(0, 1), COUNTS, STEPS, False, blank_index=-1
    ).with_gradient(),
    row("nn.ctc_loss", LABELS[:2], LOGITS[:, :2], COUNTS[:2], ints(3, 1)),
    row("nn.ctc_loss", LABELS % 9, LOGITS, None, STEPS, blank_index=3)
    .through(as_sparse(0))
    .with_gradient(),
    row("nn.ctc_loss", LABELS % 9, LOGITS, None, STEPS // 2, blank_index=0).through(as_sparse(0)),
    row("nn.ctc_loss", LABELS % 9, LOGITS, None, STEPS // 3, blank_index=0)
    .through(as_sparse(0))
    .raises(INVALID),
    *(
        row("nn.ctc_loss", LABELS, LOGITS, *lengths).raises(INVALID).differs("It gives nonsense.")
        for lengths in ((COUNTS * 0 + 2, STEPS), (COUNTS + 1, STEPS), (COUNTS, STEPS + 1))
    ),
    row("nn.ctc_greedy_decoder", LOGITS, STEPS, False, 1).with_numeric_gradient().within(2e-3),
    row("nn.ctc_greedy_decoder", LOGITS, STEPS + 1).raises("FailedPreconditionError"),
    *(row("nn.ctc_beam_search_decoder", LOGITS, STEPS, *sizes) for sizes in ((), (1, 1), (9, 5))),
    row("nn.ctc_beam_search_decoder", LOGITS, STEPS * 0, 4, 2).raises(INVALID),
    row("edit_distance", A[:1], B, False).through(as_sparse(0, 1)),
    row("edit_distance", *(sample("int32", 5, 9, low=0, seed=n) for n in (1, 2))).through(
        as_sparse(0, 1)
    ),
    row("edit_distance", WORDS, WORDS[:, ::-1]).through(as_sparse(0, 1)),
    *(row("sets.difference", A, B, aminusb) for aminusb in (True, False)),
    row("sets.intersection", A, B).through(as_sparse(0, 1)),
    row("sets.intersection", A, B + 50),
    row("sets.union", WORDS, WORDS[::-1]),
    row("sets.union", A, B[:1]).raises(INVALID),
    row("sets.union", DATA, DATA).raises("TypeError"),
    sparse("sets.size", (SHUFFLED[0], ints(1, 2, 1, 3), SHUFFLED[2])).raises(INVALID),
    *(
        row(f"sparse.segment_{kind}", DATA, ints(3, 0, 3), ints(0, 2, 2), count).with_gradient()
        for kind, count in (("sum", None), ("sum", 5), ("sqrt_n", 4))
    ),
    row("sparse.segment_sum", DATA, ints(3, 0), ints(0, 1), sparse_gradient=True).with_gradient(),
    row("sparse.segment_sum", DATA, ints(3, 0), ints(1, 0)).raises(INVALID),
    row("sparse.segment_sum", DATA, ints(4), ints(0)).raises(INVALID),
    sparse("sparse.split", CELLS, 2, -2).with_numeric_gradient().within(2e-3),
    sparse("sparse.split", CELLS, 5, 1).raises(INVALID),
    row("ragged.stack_dynamic_partitions", DATA, array(1, "int32"), 3).with_gradient(),
    row("ragged.stack_dynamic_partitions", A, B[..., 0] % 3, 3),
    on("ragged.stack_dynamic_partitions", R3, lambda tf, op, x: op(x, tf.cast(x > 0, tf.int64), 2)),
    row("ragged.stack_dynamic_partitions", DATA, ints(0, 1, 2, 3), 3).raises(INVALID),
    *(
        row(
            f"nn.{name}",
            [TABLE[:4], TABLE[4:]],
            [BIASES[:4], BIASES[4:]],
            TRUTH,
            INPUTS,
            3,
            7,
            2,
            SAMPLE,
            removes,
        ).with_gradient()
        for name in ("nce_loss", "sampled_softmax_loss")
        for removes in (False, True)
    ),
    sampler("uniform"),
    sampler("log_uniform"),
    sampler("fixed_unigram", unigrams=[1, 2, 3, 4], num_reserved_ids=1, distortion=2.0),
    sampler("fixed_unigram", unigrams=list(range(1, 11)), num_shards=2, shard=1),
    row("random.uniform_candidate_sampler", ints([0]), 1, 5, True, 4).raises(INVALID),
    row("random.uniform_candidate_sampler", ints([4]), 1, 2, True, 4).raises(INVALID),
    *(row("fingerprint", x) for x in (WORDS[0], WORDS[:, :1], A > 1, sample("complex64", 2, 9))),
    row("fingerprint", A, "md5").raises(INVALID),
    row("strings.unicode_script", np.arange(0, 0x20000, 97, dtype="int32")),
    row("io.serialize_many_sparse", A[0]).through(as_sparse(0)),
    row("io.deserialize_many_sparse", WORDS).through(round_trip),
    row("io.deserialize_many_sparse", WORDS[:, :3], Named("int32")).raises(INVALID),
    lstm("BlockLSTM", use_peephole=True, cell_clip=0.5).with_numeric_gradient().within(1e-2),
    *(
        row(
            "nn.ctc_beam_search_decoder",
            sample("float32", 12, 30, 4, low=-2, high=2),
            [12] * 30,
            width,
            2,
        )
        for width in (2, 3, 6)
    ),
]
ROWS = [*COMPILED, *(each.eager() for each in EAGER)]
