"""Each model's sizes, first weights and data, in NumPy, so that every contender gets the same."""

import numpy as np

SIZES = {
    "resnet": {
        "cpu": {"widths": (16, 32, 64), "blocks": 3, "batch": 64, "steps": 3},
        "gpu": {"widths": (64, 128, 256, 512), "blocks": 2, "batch": 256, "steps": 40},
    },
    "mobilenet": {
        "cpu": {"widths": (32, 64, 128, 256), "side": 96, "batch": 16, "steps": 3},
        "gpu": {"widths": (64, 128, 256, 512), "side": 128, "batch": 64, "steps": 20},
    },
    "gpt": {
        "cpu": {"layers": 4, "width": 256, "heads": 4, "length": 128, "batch": 8, "steps": 2},
        "gpu": {"layers": 12, "width": 768, "heads": 12, "length": 512, "batch": 16, "steps": 10},
    },
    "lstm": {
        "cpu": {"width": 256, "length": 64, "batch": 32, "steps": 3},
        "gpu": {"width": 1024, "length": 128, "batch": 128, "steps": 20},
    },
    "small_mlp": {
        "cpu": {"batch": 32, "steps": 2000},
        "gpu": {"batch": 32, "steps": 8000},
    },
}
VOCABULARY, CLASSES, RATE = 2048, 10, 0.01


def build(model, size):
    """Returns `(weights, inputs, labels)`: a dict of arrays, and the rows of all steps."""
    rng = np.random.default_rng(0)
    rows, weights = size["batch"] * size["steps"], {}

    def dense(name, *shape):
        weights[name] = rng.standard_normal(shape, "float32") * float(np.prod(shape[:-1])) ** -0.5

    def norm(name, width):
        weights[f"{name}_scale"] = np.ones(width, "float32")
        weights[f"{name}_shift"] = np.zeros(width, "float32")

    if model in ("resnet", "mobilenet"):
        side, before = size.get("side", 32), size["widths"][0]
        dense("stem", 3, 3, 3, before)
        norm("stem", before)
        for name, width, _ in blocks(size):
            if model == "resnet":
                dense(f"{name}a", 3, 3, before, width)
                dense(f"{name}b", 3, 3, width, width)
                if before != width:
                    dense(f"{name}skip", 1, 1, before, width)
            else:
                weights[f"{name}a"] = rng.standard_normal((3, 3, before, 1), "float32") / 3
                dense(f"{name}b", 1, 1, before, width)
            norm(f"{name}a", width if model == "resnet" else before)
            norm(f"{name}b", width)
            before = width
        dense("head", before, CLASSES)
        images = rng.integers(0, 256, (rows, side, side, 3), "uint8")
        return weights, images, rng.integers(0, CLASSES, rows, "int32")
    if model == "small_mlp":
        for name, shape in {"a": (20, 64), "b": (64, 64), "head": (64, CLASSES)}.items():
            dense(name, *shape)
        inputs = rng.standard_normal((rows, 20), "float32")
        return weights, inputs, inputs[:, :CLASSES].argmax(1).astype("int32")
    width = size["width"]
    weights["words"] = rng.standard_normal((VOCABULARY, width), "float32")
    if model == "gpt":
        weights["places"] = rng.standard_normal((size["length"], width), "float32")
        for layer in range(size["layers"]):
            dense(f"{layer}qkv", width, 3 * width)
            dense(f"{layer}out", width, width)
            dense(f"{layer}up", width, 4 * width)
            dense(f"{layer}down", 4 * width, width)
            norm(f"{layer}a", width)
            norm(f"{layer}b", width)
        norm("last", width)
    else:
        dense("input", width, 4 * width)
        dense("state", width, 4 * width)
    dense("head", width, VOCABULARY)
    tokens = rng.integers(0, VOCABULARY, (rows, size["length"]), "int32")
    return weights, tokens, (tokens + 1) % 64


def flops(model, size):
    """Of the products and convolutions in a training step: forward, and twice that backward."""
    weights, inputs, _ = build(model, size)
    counts = {name: value.size for name, value in weights.items() if value.ndim > 1}
    if model in ("resnet", "mobilenet"):
        side = inputs.shape[1] // (2 if model == "mobilenet" else 1)
        first = counts["stem"] * side**2
        forward = first + counts["head"]
        for name, _, stride in blocks(size):
            side //= stride
            forward += side**2 * sum(n for layer, n in counts.items() if layer.startswith(name))
    elif model == "small_mlp":
        first, forward = counts["a"], sum(counts.values())
    else:
        each = sum(n for name, n in counts.items() if name not in ("words", "places"))
        attention = 2 * size.get("layers", 0) * size["length"] * size["width"]
        first, forward = 0, size["length"] * (each + attention)
    return 2 * size["batch"] * (3 * forward - first)  # The data needs no gradient.


def blocks(size):
    """Each block's name, width and stride."""
    for stage, width in enumerate(size["widths"]):
        for block in range(size.get("blocks", 2)):
            yield f"{stage}_{block}", width, 2 if stage and not block else 1
