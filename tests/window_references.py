"""Convolution and pooling with their gradients in plain NumPy, and random cases for them."""

import itertools
from typing import NamedTuple

import numpy as np

import headrace as tf


class Geometry(NamedTuple):
    space: list
    window: list
    strides: list
    dilations: list
    padding: object

    def margins(self):
        if self.padding == "VALID":
            return [(0, 0)] * len(self.space)
        if self.padding != "SAME":
            return [tuple(pair) for pair in self.padding[1:-1]]
        totals = [
            max((-(-n // s) - 1) * s + (w - 1) * d + 1 - n, 0)
            for n, w, s, d in zip(*self[:4], strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]

    def counts(self):
        axes = zip(*self[:4], self.margins(), strict=True)
        return [(n + sum(m) - (w - 1) * d - 1) // s + 1 for n, w, s, d, m in axes]

    def padded(self, x, fill=0):
        return np.pad(x.astype(float), [(0, 0), *self.margins(), (0, 0)], constant_values=fill)

    def cropped(self, x):
        return x[
            :, *(slice(a, a + n) for n, (a, _) in zip(self.space, self.margins(), strict=True))
        ]

    def cells(self):
        """Each cell of a window, with its places in the padded input."""
        for cell in itertools.product(*map(range, self.window)):
            axes = zip(cell, self.counts(), self.strides, self.dilations, strict=True)
            yield cell, (slice(None), *(slice(c * d, c * d + n * s, s) for c, n, s, d in axes))


def random_geometry(rng, rank, longest=12, explicit=True):
    while True:
        pairs = [[0, 0], *rng.integers(0, 4, (rank, 2)).tolist(), [0, 0]]
        found = Geometry(
            rng.integers(1, longest, rank).tolist(),
            rng.choice([1, 2, 3, 3, 5], rank).tolist(),
            rng.choice([1, 1, 2, 3], rank).tolist(),
            rng.choice([1, 1, 1, 2], rank).tolist(),
            ["SAME", "VALID", pairs][rng.integers(2 + explicit)],
        )
        if min(found.counts()) > 0:
            return found


def convolution_case(rng, at, batch, groups, depth, each, dtype):
    """An input, filters and an upstream gradient, then the result and the two gradients."""
    shapes = (
        [batch, *at.space, groups * depth],
        [*at.window, depth, groups * each],
        [batch, *at.counts(), groups * each],
    )
    x, w, up = (rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes)
    return (x, w, up), convolution_and_gradients(at, x, w, up)


def convolution_and_gradients(at, x, w, up):
    depth, groups = w.shape[-2], x.shape[-1] // w.shape[-2]
    padded, each = at.padded(x), w.shape[-1] // groups
    y, by_x, by_w = np.zeros(up.shape), np.zeros(padded.shape), np.zeros(w.shape)
    for (cell, places), group in itertools.product(at.cells(), range(groups)):
        ins, outs = (slice(group * n, group * n + n) for n in (depth, each))
        part, matrix = padded[places][..., ins], w[cell][:, outs].astype(float)
        y[..., outs] += part @ matrix
        by_x[places][..., ins] += up[..., outs] @ matrix.T
        by_w[cell][:, outs] = part.reshape(-1, depth).T @ up[..., outs].reshape(-1, each)
    return y, at.cropped(by_x), by_w


def convolve_and_back(at, x, w, up):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        y = tf.nn.convolution(x, w, at.strides, at.padding, dilations=at.dilations)
    return [y, *tape.gradient(y, [x, w], up)]


def pooling_case(rng, at, kind, batch, channels):
    """An input with many ties and an upstream gradient, then the result and the gradient."""
    x = rng.integers(-3, 4, [batch, *at.space, channels]).astype(np.float32)
    up = rng.uniform(-1, 1, [batch, *at.counts(), channels]).astype(np.float32)
    padded = at.padded(x, np.nan)
    parts = np.stack([padded[places] for _, places in at.cells()])
    is_inside = ~np.isnan(parts)
    if not is_inside.any(0).all():
        return None
    if kind == "MAX":
        shares = np.moveaxis(np.eye(len(parts))[np.nanargmax(parts, 0)], -1, 0)
    else:
        shares = is_inside / is_inside.sum(0)
    by_x = np.zeros(padded.shape)
    for share, (_, places) in zip(shares, at.cells(), strict=True):
        by_x[places] += share * up
    return (x, up), (np.nansum(shares * parts, 0), at.cropped(by_x))


def pool_and_back(at, kind, x, up):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.pool(x, at.window, kind, at.strides, at.padding, dilations=at.dilations)
    return [y, tape.gradient(y, x, up)]


def assert_near(found, wanted, tolerance, note=""):
    """Relative to the largest of each result."""
    for place, (a, b) in enumerate(zip(found, wanted, strict=True)):
        assert a.shape == b.shape, note
        limit = tolerance * max(np.abs(b).max(initial=0), 1)
        np.testing.assert_allclose(np.array(a, float), b, 0, limit, err_msg=f"{place} of {note}")
