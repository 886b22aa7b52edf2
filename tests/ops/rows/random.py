"""Random ops. Our numbers are not TensorFlow's, so the rows compare statistics of many draws."""

from ops.table import Named, array, row, sample

MANY = [40_000]
IMAGE = sample("float32", 2, 3, 3, low=0.3, high=0.7)
LOGITS = array([[0, 1, -1, 2]], "float32")


def moments(tf, op, *args, **kwargs):
    tf.random.set_seed(0)
    x = tf.cast(op(*args, **kwargs), tf.float32)
    return tf.reduce_mean(x), tf.math.reduce_std(x)


def extremes(tf, op, image, *args, stateless):
    """The least and the most that each element became."""
    tf.random.set_seed(0)
    seeds = [{"seed": [n, 1]} if stateless else {} for n in range(150)]
    draws = tf.stack([op(image, *args, **seed) for seed in seeds])
    return tf.reduce_min(draws, 0), tf.reduce_max(draws, 0)


def slopes(tf, op, image, *args, **kwargs):
    """With so narrow a range, or all of the image summed, the gradient is the same for any draw."""
    changed = op(image, *args, **kwargs)
    return tf.reduce_sum(changed * changed)


def shuffled(tf, op, **kwargs):
    x = op(tf.range(1000.0), **kwargs)
    return tf.sort(x), abs(tf.reduce_mean(x[:500]) - 500) < 50


def drawn(name, *args, **kwargs):
    return row(f"random.{name}", *args, **kwargs).through(moments).within(0.03)


def both(name, *args, **kwargs):
    return drawn(name, *args, **kwargs), drawn(f"stateless_{name}", *args, seed=[1, 2], **kwargs)


def changed(name, *args):
    return [
        row(f"image.{prefix}random_{name}", IMAGE, *args, stateless=bool(prefix))
        .through(extremes)
        .within(0.01)
        for prefix in ("", "stateless_")
    ]


def barely_changed(name, *args):
    calls = (
        row(f"image.random_{name}", IMAGE, *args),
        row(f"image.stateless_random_{name}", IMAGE, *args, seed=[1, 2]),
    )
    return [each.through(slopes).with_numeric_gradient().within(5e-3) for each in calls]


GRADIENTS = [
    *barely_changed("brightness", 1e-7),
    *barely_changed("contrast", 0.5, 0.5 + 1e-7),
    *barely_changed("saturation", 0.5, 0.5 + 1e-7),
    *barely_changed("hue", 1e-7),
    *barely_changed("crop", [2, 3, 3]),
    *barely_changed("flip_left_right"),
    *barely_changed("flip_up_down"),
]
CHANGES = [
    *changed("brightness", 0.2),
    *changed("contrast", 0.5, 1.5),
    *changed("saturation", 0.5, 1.5),
    *changed("hue", 0.1),
    *changed("crop", [1, 2, 3]),
    *changed("flip_left_right"),
    *changed("flip_up_down"),
]
DRAWS = [
    *both("uniform", MANY, minval=2, maxval=5),
    *both("uniform", MANY, minval=2, maxval=5, dtype=Named("int32")),
    *both("normal", MANY, mean=3, stddev=2),
    *both("truncated_normal", MANY, mean=3, stddev=2),
    *(each for alpha in (0.4, 6.0) for each in both("gamma", MANY, alpha=alpha, beta=2.0)),
    *(each for lam in (2.0, 40.0) for each in both("poisson", MANY, lam=lam)),
    *both("categorical", LOGITS, *MANY),
    *(drawn("stateless_binomial", MANY, [1, 2], count, 0.3) for count in (8.0, 200.0)),
    row("random.shuffle").through(shuffled),
    row("random.experimental.stateless_shuffle", seed=[1, 2]).through(shuffled),
]
ROWS = [each.eager() for each in GRADIENTS + CHANGES + DRAWS]
