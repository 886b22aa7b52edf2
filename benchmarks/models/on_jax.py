"""The models as a JAX expert writes them: one `lax.scan` over data already on the device."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from sizes import RATE, blocks


def normalise(w, name, x, axes):
    centred = x - x.mean(axes, keepdims=True)
    scale = lax.rsqrt((centred * centred).mean(axes, keepdims=True) + 1e-5) * w[f"{name}_scale"]
    return centred * scale + w[f"{name}_shift"]


def conv(x, kernel, stride, groups=1):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, layout, groups)


def convolve(w, name, x, stride=1):
    return normalise(w, name, conv(x, w[name], stride), (0, 1, 2))


def resnet(w, x, size):
    x = jax.nn.relu(convolve(w, "stem", x.astype("float32") / 255))
    for name, _, stride in blocks(size):
        y = convolve(w, f"{name}b", jax.nn.relu(convolve(w, f"{name}a", x, stride)))
        if f"{name}skip" in w:
            x = conv(x, w[f"{name}skip"], stride)
        x = jax.nn.relu(x + y)
    return x.mean((1, 2)) @ w["head"]


def mobilenet(w, x, size):
    x = jax.nn.relu(convolve(w, "stem", x.astype("float32") / 255, 2))
    for name, _, stride in blocks(size):
        x = conv(x, w[f"{name}a"].swapaxes(2, 3), stride, x.shape[-1])
        x = jax.nn.relu(normalise(w, f"{name}a", x, (0, 1, 2)))
        x = jax.nn.relu(convolve(w, f"{name}b", x))
    return x.mean((1, 2)) @ w["head"]


def gpt(w, tokens, size):
    length, heads, width = size["length"], size["heads"], size["width"]
    x = w["words"][tokens] + w["places"]
    for layer in range(size["layers"]):
        qkv = normalise(w, f"{layer}a", x, -1) @ w[f"{layer}qkv"]
        q, k, v = jnp.unstack(qkv.reshape(-1, length, 3, heads, width // heads), axis=2)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += mixed.reshape(-1, length, width) @ w[f"{layer}out"]
        x += jax.nn.gelu(normalise(w, f"{layer}b", x, -1) @ w[f"{layer}up"]) @ w[f"{layer}down"]
    return normalise(w, "last", x, -1) @ w["head"]


def lstm(w, tokens, size):
    def step(state, x):
        hidden, cell = state
        i, f, g, o = jnp.split(x + hidden @ w["state"], 4, axis=-1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((size["batch"], size["width"]))
    _, outputs = lax.scan(step, (zeros, zeros), w["words"][tokens.T] @ w["input"])
    return outputs.swapaxes(0, 1) @ w["head"]


def small_mlp(w, x, size):
    return jax.nn.relu(jax.nn.relu(x @ w["a"]) @ w["b"]) @ w["head"]


def prepare(model, size, weights, inputs, labels, device, jit):
    def loss_of(w, x, y):
        scores = jax.nn.log_softmax(globals()[model](w, x, size))
        return -jnp.take_along_axis(scores, y[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(w, batch):
        loss, gradients = jax.value_and_grad(loss_of)(w, *batch)
        return jax.tree.map(lambda value, gradient: value - RATE * gradient, w, gradients), loss

    epoch = jax.jit(functools.partial(lax.scan, step), donate_argnums=0)
    shape = (size["steps"], size["batch"])
    on_host = [rows.reshape(*shape, *rows.shape[1:]) for rows in (inputs, labels)]
    kind, _, number = device.partition(":")
    target = jax.devices(kind.removeprefix("XLA_").lower())[int(number)]
    w, batches = jax.device_put((weights, on_host), target)

    def whole():
        nonlocal w
        w, losses = epoch(w, batches)
        return float(losses[-1])

    def stepwise():
        nonlocal w
        for batch in zip(*on_host, strict=True):
            w, loss = step(w, batch)
        return float(loss)

    return {"whole": whole, "stepwise": stepwise}
