"""Random changes to images, and dropout."""

import numpy as np
import pytest

import headrace as tf

IMAGE = np.random.default_rng(0).uniform(0.2, 0.8, (4, 5, 3)).astype(np.float32)
CHANGES = {
    "brightness": (0.2,),
    "contrast": (0.5, 1.5),
    "hue": (0.3,),
    "saturation": (0.5, 1.5),
    "crop": ([2, 3, 3],),
    "flip_left_right": (),
    "flip_up_down": (),
}


def distinct(tensors):
    return {x.numpy().tobytes() for x in tensors}


def test_stateless_changes_depend_on_the_seed_alone(function):
    @function
    def change(seed):
        ops = {name: getattr(tf.image, f"stateless_random_{name}") for name in CHANGES}
        return {name: op(IMAGE, *CHANGES[name], seed=seed) for name, op in ops.items()}

    first, again = ([change(tf.constant([n, 1])) for n in range(12)] for _ in range(2))
    for name in CHANGES:
        assert len(distinct(each[name] for each in first)) > 1
        for a, b in zip(first, again, strict=True):
            np.testing.assert_array_equal(a[name], b[name])


def test_stateful_changes_are_the_same_eagerly_and_compiled():
    def change():
        return [getattr(tf.image, f"random_{n}")(IMAGE, *args) for n, args in CHANGES.items()]

    runs = []
    for run in (change, tf.function(change)):
        tf.random.set_seed(3)
        runs.append([x for _ in range(4) for x in run()])
    assert len(distinct(runs[0])) > 2 * len(CHANGES)
    for eager, compiled in zip(*runs, strict=True):
        np.testing.assert_allclose(compiled, eager, atol=1e-5)


def test_a_crop_reaches_every_corner(function):
    crop = function(lambda x: tf.image.random_crop(x, [3, 3, 3]))
    tf.random.set_seed(0)
    boxes = {IMAGE[i : i + 3, j : j + 3].tobytes() for i in range(2) for j in range(3)}
    assert distinct(crop(IMAGE) for _ in range(80)) == boxes


def test_each_image_of_a_batch_flips_by_itself(function):
    flipped = function(tf.image.stateless_random_flip_left_right)(np.stack([IMAGE] * 20), [1, 2])
    assert distinct(flipped) == {IMAGE.tobytes(), IMAGE[:, ::-1].tobytes()}


@pytest.mark.parametrize(
    "name, args",
    [
        ("crop", ([5, 1, 1],)),
        ("crop", ([1, 1],)),
        ("brightness", (-1,)),
        ("hue", (0.6,)),
        ("contrast", (2, 1)),
    ],
)
def test_bad_ranges_are_refused(function, name, args):
    with pytest.raises(ValueError):
        function(lambda x: getattr(tf.image, f"random_{name}")(x, *args))(IMAGE)


def test_dropout_keeps_the_mean_and_shares_its_mask(function):
    tf.random.set_seed(0)
    dropped = function(lambda x: tf.nn.dropout(x, 0.2, [None, 1]))(tf.ones([4000, 2])).numpy()
    assert set(map(tuple, dropped)) == {(0, 0), (1.25, 1.25)}
    assert dropped.mean() == pytest.approx(1, abs=0.03)
