"""Attention in plain ops reaches XLA as jax's op. The answers are eager mode's, on the host."""

import numpy as np
import pytest

import headrace as tf

jax = pytest.importorskip("jax")
PADDED = np.arange(4) < np.array([[4], [2]])
SEEN = (PADDED[:, :, None] & PADDED[:, None])[:, None]  # A padded query sees nothing.


def causal(q, k, v, mask):
    scores = tf.einsum("bhkd,bhqd->bhqk", k, q) * 0.3
    seen = tf.range(4)[:, None] >= tf.range(4)
    return tf.einsum("bhqk,bhkd->bhqd", tf.nn.softmax(tf.where(seen, scores, -1e9)), v)


def padded(q, k, v, mask):
    scores = tf.matmul(q, k, transpose_b=True) / tf.sqrt(tf.cast(tf.shape(k)[-1], q.dtype))
    return tf.nn.softmax(tf.where(mask, scores, -1e9 if q.dtype == tf.float32 else -3e4)) @ v


def biased(q, k, v, mask):
    bias = tf.cast(~mask[:, :, :1], q.dtype) * -1e9
    return tf.nn.softmax(0.5 * (bias + q @ tf.linalg.matrix_transpose(k))) @ v


def one_head(q, k, v, mask):
    scores = tf.matmul(q[:, 0], k[:, 0], transpose_b=True)
    return tf.nn.softmax(tf.where(~mask[:, 0, :1], -np.inf, scores)) @ v[:, 0]


def shared_keys(q, k, v, mask):
    return tf.nn.softmax(tf.matmul(q, k[:, :1], transpose_b=True)) @ v[:, :1]


def from_keras(q, k, v, mask):
    operands = [tf.transpose(x, [0, 2, 1, 3]) for x in (q, k, v)]
    return tf.keras.ops.dot_product_attention(*operands, mask=mask, is_causal=True)


def blinded(q, k, v, mask):
    return tf.nn.softmax(tf.where(mask, tf.matmul(q, k, transpose_b=True), -np.inf)) @ v


def overflowing_fill(q, k, v, mask):
    scores = tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32)
    return tf.nn.softmax(tf.cast(tf.where(mask, scores, -1e9), q.dtype)) @ v


def hidden_nans(q, k, v, mask):
    return padded(q, tf.where(mask[:, :, 0, :, None], k, np.nan), v, mask)


def bias_as_low_as_the_fill(q, k, v, mask):
    scores = tf.matmul(q, k, transpose_b=True) - 1e9 * tf.cast(~mask, q.dtype)
    return tf.nn.softmax(tf.where(np.tri(4, dtype=bool), scores, -1e9)) @ v


def bias_that_rounds_scores(q, k, v, mask):
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) - 1e4 * tf.cast(~mask, q.dtype)) @ v


def mild_mask(q, k, v, mask):
    return tf.nn.softmax(tf.where(mask, tf.matmul(q, k, transpose_b=True), -2.0)) @ v


def over_queries(q, k, v, mask):
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True), axis=2) @ v


def weights_used_again(q, k, v, mask):
    weights = tf.nn.softmax(tf.matmul(q, k, transpose_b=True))
    return weights @ v + weights[..., :1]


@pytest.fixture
def calls(monkeypatch):
    """The keywords of each call of jax's attention."""
    made, attention = [], jax.nn.dot_product_attention
    noting = lambda *given, **how: made.append(how) or attention(*given, **how)  # noqa: E731
    monkeypatch.setattr(jax.nn, "dot_product_attention", noting)
    return made


def check(device, attend, dtype):
    rng = np.random.default_rng(0)
    given = [tf.constant(rng.normal(size=(2, 3, 4, 8)), dtype) for _ in range(3)]

    def both_ways(mask, *operands):
        with tf.GradientTape() as tape:
            tape.watch(operands)
            result = attend(*operands, mask)
            target = tf.sin(result)
        return [result, *tape.gradient(target, operands)]

    specs = [tf.TensorSpec([None, 1, 4, 4], tf.bool), *[tf.TensorSpec([None, 3, 4, 8], dtype)] * 3]
    compiled, given = tf.function(both_ways, input_signature=specs), [tf.constant(SEEN), *given]
    with device():
        found = compiled(*given)
    assert device.launches(compiled, *given) == 1
    close = {"float64": 1e-12, "float32": 1e-5 if "CPU" in device.name else 0.02}.get(dtype, 0.08)
    for ours, theirs in zip(found, both_ways(*given), strict=True):
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), atol=close)


@pytest.mark.parametrize(
    "attend, dtype",
    [
        *((f, "float32") for f in (causal, padded, biased, one_head, shared_keys, from_keras)),
        *((padded, "float16"), (causal, "bfloat16"), (from_keras, "float16")),
        *((blinded, "float32"), (overflowing_fill, "float16"), (hidden_nans, "float32")),
    ],
)
def test_attention_and_its_gradient_are_whole(device, calls, programs, attend, dtype):
    check(device, attend, dtype)
    assert calls and calls[-1]["is_causal"] == (attend is causal)
    if calls[-1]["implementation"] == "xla":  # No product or softmax is left beside jax's own.
        assert programs[-1].count("stablehlo.dot_general") == 6
        assert programs[-1].count("stablehlo.exponential") == 1


@pytest.mark.parametrize(
    "attend, dtype",
    [
        *((f, "float32") for f in (mild_mask, over_queries, weights_used_again)),
        *((bias_as_low_as_the_fill, "float32"), (bias_that_rounds_scores, "float16")),
        (padded, "float64"),  # jax would take the softmax in float32.
    ],
)
def test_what_only_resembles_it_stays_as_written(device, calls, attend, dtype):
    check(device, attend, dtype)
    assert not calls


@pytest.mark.parametrize("attend, is_accepted", [(padded, True), (blinded, True), (padded, False)])
def test_a_gpu_asks_for_cudnn_and_does_without_if_refused(device, monkeypatch, attend, is_accepted):
    from headrace._src.backends.xla import attention, backend

    kinds, own = [], jax.nn.dot_product_attention

    def like_cudnn(query, key, value, bias, mask, implementation, **how):
        """It adds its mask to the scores."""
        kinds.append(implementation)
        if implementation == "cudnn" and not is_accepted:
            raise NotImplementedError("this card")
        if implementation == "cudnn":
            assert mask.shape[2:] == (4, 4) and bias is None
            bias, mask = jax.numpy.where(mask, 0, -32768.0), None
        wide = (x.astype(np.float32) for x in (query, key, value))
        return own(*wide, bias, mask, **how).astype(query.dtype)

    monkeypatch.setattr(jax.nn, "dot_product_attention", like_cudnn)
    monkeypatch.setattr(backend.device_named(device.name), "platform", "gpu")
    monkeypatch.setattr(attention, "_cudnn_takes", attention._cudnn_takes.__wrapped__)
    check(device, attend, "float16")
    assert kinds == ["cudnn", "cudnn" if is_accepted else "xla"]
