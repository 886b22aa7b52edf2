"""Attention in blocks, with the limits lowered so that small cases have many blocks."""

import numpy as np
import pytest
from window_references import assert_near

import headrace as tf
from headrace._src.passes import scores

BATCH, HEADS, QUERIES, KEYS, DEPTH = 3, 2, 96, 80, 8


def causal(q, k, v, bias):
    seen = tf.range(QUERIES)[:, None] >= tf.range(KEYS)
    return tf.nn.softmax(tf.where(seen, tf.matmul(q, k, transpose_b=True) * 0.3, -1e9)) @ v


def capped_with_a_bias(q, k, v, bias):
    return tf.nn.softmax(5 * tf.tanh(q @ tf.linalg.matrix_transpose(k) / 5) + bias) @ v


def keys_first(q, k, v, bias):
    weights = tf.nn.softmax(tf.einsum("bhkd,bhqd->bhqk", k, q) + bias[0])
    return tf.einsum("bhkd,bhqk->bhqd", v, weights)


def two_layers(q, k, v, bias):
    return causal(causal(q, k, v, bias), k, v, bias)


def with_its_weights_used(q, k, v, bias):
    weights = tf.nn.softmax(tf.matmul(q, k, transpose_b=True))
    return weights @ v + weights[..., :DEPTH]


def with_values_shaped_like_scores(q, k, bias):
    bias = tf.broadcast_to(bias, [BATCH, HEADS, KEYS, KEYS])
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) + bias) @ bias


def test_values_that_are_made_inside_the_loop_keep_all_their_rows(monkeypatch):
    monkeypatch.setattr(scores, "FEWEST_SCORES", 30_000)
    monkeypatch.setattr(scores, "BLOCK", 40 * KEYS)
    rng = np.random.default_rng(0)
    q, k = (tf.constant(rng.normal(size=(BATCH, HEADS, KEYS, DEPTH)), tf.float32) for _ in "qk")
    given = q, k, tf.constant(rng.normal(size=(KEYS, KEYS)), tf.float32)
    compiled = tf.function(with_values_shaped_like_scores)
    assert_near([compiled(*given)], [with_values_shaped_like_scores(*given).numpy()], 1e-5)
    assert " while(" in compiled.explain(*given)


def forward_and_back(attend, x, bias):
    with tf.GradientTape() as tape:
        tape.watch(x)
        q, k, v = x[:, :, :QUERIES], x[:, :, QUERIES : QUERIES + KEYS], x[:, :, QUERIES + KEYS :]
        y = attend(q, k, v, bias)
        loss = tf.reduce_sum(tf.sin(y))
    return y, tape.gradient(loss, x)


@pytest.mark.parametrize(
    ("attend", "batch", "block", "loops"),
    [
        (causal, BATCH, 2 * QUERIES * KEYS, 2),
        (causal, None, 40 * KEYS, 2),
        (capped_with_a_bias, BATCH, 32 * KEYS, 2),
        (keys_first, None, 32 * KEYS, 2),
        (two_layers, BATCH, QUERIES * KEYS, 4),
        (with_its_weights_used, BATCH, QUERIES * KEYS, 0),
    ],
)
def test_blocks_agree_with_eager(attend, batch, block, loops, monkeypatch):
    monkeypatch.setattr(scores, "FEWEST_SCORES", 30_000)
    monkeypatch.setattr(scores, "BLOCK", block)
    rng = np.random.default_rng(0)
    shapes = (BATCH, HEADS, QUERIES + 2 * KEYS, DEPTH), (HEADS, QUERIES, KEYS)
    x, bias = (tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes)
    specs = [tf.TensorSpec([batch, *shapes[0][1:]]), tf.TensorSpec(shapes[1])]
    compiled = tf.function(lambda *given: forward_and_back(attend, *given), input_signature=specs)
    for rows in [x] if batch else [x, x[:1], x[:0]]:
        wanted = [each.numpy() for each in forward_and_back(attend, rows, bias)]
        assert_near(compiled(rows, bias), wanted, 1e-5)
    text = compiled.explain(x, bias)
    assert text.count(" while(") == loops
    assert (f"float32[{batch or '?'},{HEADS},{QUERIES},{KEYS}]" in text) == (loops == 0)
