"""Compares a tape's gradients with central differences."""

import numpy as np

import headrace as tf

STEP = 1e-6


def _weighted_sum(outputs):
    """One real scalar to which each element of each output contributes differently."""
    total = tf.constant(0.0, tf.float64)
    for place, output in enumerate(outputs if isinstance(outputs, list | tuple) else [outputs]):
        parts = (
            [tf.math.real(output), tf.math.imag(output)] if output.dtype.is_complex else [output]
        )
        for shift, part in enumerate(parts):
            flat = tf.cast(tf.reshape(part, [-1]), tf.float64)
            counts = tf.cast(tf.range(tf.size(flat)), tf.float64)
            total += tf.reduce_sum(flat * tf.sin(1.3 * counts + (1.0 + place + 2 * shift)))
    return total


def gradient_of(f):
    """The function that gives the gradients of a weighted sum of `f`'s outputs, as tensors."""

    def gradients(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            total = _weighted_sum(f(*inputs))
        found = tape.gradient(total, list(inputs), unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in found]

    return gradients


def finite_differences(f, inputs):
    """What `gradient_of(f)` should give, from eager calls of `f` alone."""

    def slope(which, place, step):
        totals = []
        for sign in (1, -1):
            moved = [x.copy() for x in inputs]
            moved[which][place] += sign * step
            totals.append(float(_weighted_sum(f(*map(tf.constant, moved)))))
        return (totals[0] - totals[1]) / (2 * STEP)

    expected = [np.zeros_like(x) for x in inputs]
    for which, x in enumerate(inputs):
        for place in np.ndindex(x.shape):
            expected[which][place] = slope(which, place, STEP)
            if np.iscomplexobj(x):
                expected[which][place] += 1j * slope(which, place, STEP * 1j)
    return expected


def _as_arrays(inputs):
    return [np.array(x, np.complex128 if np.iscomplexobj(x) else np.float64) for x in inputs]


def check_many(function, cases, open_shapes=False, tolerance=1e-6):
    """Checks each of `cases`, a dict from a name to `(f, *inputs)`, in one compiled function.

    `function` is the fixture. With `open_shapes`, no dimension is known while tracing.
    """
    arrays = {name: _as_arrays(case[1:]) for name, case in cases.items()}
    flat = [x for inputs in arrays.values() for x in inputs]
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in flat]

    @function(input_signature=specs if open_shapes else None)
    def all_gradients(*tensors):
        remaining, found = iter(tensors), {}
        for name, case in cases.items():
            found[name] = gradient_of(case[0])(*[next(remaining) for _ in case[1:]])
        return found

    found = all_gradients(*map(tf.constant, flat))
    for name, case in cases.items():
        pairs = zip(found[name], finite_differences(case[0], arrays[name]), strict=True)
        for which, (actual, expected) in enumerate(pairs):
            assert actual.shape == expected.shape, f"{name}, input {which}"
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance, err_msg=f"{name}, input {which}"
            )


def check_gradients(function, f, *inputs, **options):
    """Checks the gradient of `f`, which takes float64 or complex128 tensors, at `inputs`."""
    check_many(function, {getattr(f, "__name__", "f"): (f, *inputs)}, **options)
