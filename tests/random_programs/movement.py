"""Expressions that move elements: views, slices, gathers, scatters, and shapes set by data."""

from random_programs.arithmetic import unsigned_zero, whole, widened
from random_programs.writer import EXPRESSIONS, INT, LOOSE, REALS

rule = EXPRESSIONS.rule
_LONGEST = 90  # Loops must not double a vector for ever.


def _is_fixed(t):
    return bool(t.shape) and LOOSE not in t.shape


def _with(shape, axis, *dims):
    return (*shape[:axis], *dims, *shape[axis + 1 :])


@rule(3)
def transposed(w, t):
    if len(t.shape) < 2:
        return None
    order = w.random.sample(range(len(t.shape)), len(t.shape))
    source = t.shaped(*(t.shape[order.index(axis)] for axis in range(len(order))))
    return f"tf.transpose({w.value(source)}, {order})"


@rule(2)
def reshaped(w, t):
    if LOOSE in t.shape or len(t.shape) > 3:
        return None
    dims = [dim for dim in t.shape if dim != 1] + [1] * w.chance(0.4)
    w.random.shuffle(dims)
    sizes = w.sizes(t.shape) if t.shape else "[]"
    return f"tf.reshape({w.value(t.shaped(*dims))}, {sizes})"


@rule(1.5)
def broadcast(w, t):
    if not _is_fixed(t):
        return None
    source = [1 if w.chance(0.4) else dim for dim in t.shape[w.random.randint(0, len(t.shape)) :]]
    return f"tf.broadcast_to({w.value(t.shaped(*source))}, {w.sizes(t.shape)})"


@rule(3)
def turned(w, t):
    if not t.shape:
        return None
    x, axis = w.value(t), w.random.randrange(len(t.shape))
    before = ":, " * axis
    rotated = f"(lambda y: tf.concat([y[{before}1:], y[{before}:1]], {axis}))({x})"
    if w.chance(0.2):
        return f"tf.roll({x}, {w.value(INT, 0)}, {axis})"
    return w.pick([f"{x}[{before}::-1]", f"tf.reverse({x}, [{axis}])", rotated])


@rule(1.5)
def sliced(w, t):
    axis = w.random.randrange(len(t.shape) or 1)
    if not t.shape or not isinstance(dim := t.shape[axis], int) or dim > 200:
        return None
    start, step = w.random.randrange(3), w.pick((1, 1, 2))
    x = w.value(t.shaped(*_with(t.shape, axis, dim * step + start)))
    if step == 2 or w.chance(0.5):
        return f"{x}[{':, ' * axis}{start}::{step}]"
    rank = len(t.shape)
    begin, size = _with(["0"] * rank, axis, w.index(start + 1)), _with([-1] * rank, axis, dim)
    return f"tf.slice({x}, [{', '.join(begin)}], {list(size)})"


@rule(5)
def item(w, t):
    if LOOSE in t.shape or len(t.shape) > 2:
        return None
    source, (axis,) = widened(w, t)
    if source.shape[axis] == 0:
        return None
    x, index = w.value(source), w.index(source.shape[axis])
    forms = [f"{x}[{':, ' * axis}{at}]" for at in (index, f"-1 - {index}")]
    return w.pick([*forms, f"tf.gather({x}, {index}, axis={axis})"])


@rule(3)
def gathered(w, t):
    if not t.shape:
        return None
    axis = w.random.randrange(len(t.shape))
    taken = 2 if axis + 2 <= len(t.shape) and w.chance(0.2) else 1
    dim = w.pick([t.shape[axis], w.dim()]) or 2
    x = w.value(t.shaped(*t.shape[:axis], dim, *t.shape[axis + taken :]))
    indices = w.index(dim, t.shape[axis : axis + taken])
    if axis == 0 and w.chance(0.2):
        return f"tf.gather_nd({x}, {indices}[..., None])"
    return f"tf.gather({x}, {indices}, axis={axis})"


def rows_of(w, t):
    """Indices of rows of `t`, which may repeat, and the type of that many rows."""
    count = w.pick([1, 2, w.dim()])
    return w.index(t.shape[0], (count,)), t.shaped(count, *t.shape[1:])


def scattered_into(w, x, t):
    kind = w.pick(["update", *["add", "sub", "max", "min"] * (t.dtype in REALS)])
    indices, rows = rows_of(w, t)
    text = f"tf.tensor_scatter_nd_{kind}({x}, {indices}[:, None], {w.value(rows)})"
    return unsigned_zero(text, t) if kind in ("max", "min") else text


@rule(3)
def scattered(w, t):
    return scattered_into(w, w.value(t), t) if t.shape and t.shape[0] else None


@rule(0.5)
def segment_sum(w, t):
    if not _is_fixed(t) or not t.shape[0] or t.dtype not in REALS:
        return None
    indices, rows = rows_of(w, t)
    text = f"tf.math.unsorted_segment_sum({whole(w, rows)}, {indices}, {w.size(t.shape[0])})"
    return unsigned_zero(text, t)


@rule(2.5)
def joined(w, t):
    axis = w.random.randrange(len(t.shape) or 1)
    if not t.shape or not isinstance(dim := t.shape[axis], int):
        return None
    if 0 < dim <= 3 and w.chance(0.5):
        parts = [w.value(t.shaped(*_with(t.shape, axis))) for _ in range(dim)]
        return f"tf.stack([{', '.join(parts)}], {axis})"
    first = w.random.randint(0, dim)
    x = w.value(t.shaped(*_with(t.shape, axis, first)))
    if w.chance(0.25):
        before = w.random.randint(0, dim - first)
        paddings = _with([[0, 0]] * len(t.shape), axis, [before, dim - first - before])
        return f"tf.pad({x}, {list(paddings)}, constant_values={w.value(t.shaped(), 0)})"
    return f"tf.concat([{x}, {w.value(t.shaped(*_with(t.shape, axis, dim - first)))}], {axis})"


@rule(1)
def counted(w, t):
    if t.dtype not in REALS or LOOSE in t.shape or len(t.shape) > 2:
        return None
    if not t.shape:
        return f"tf.cast(tf.size({w.value(w.type())}), tf.{t.dtype})"
    if len(t.shape) == 1:
        return f"tf.cast(tf.range({w.size(t.shape[0])}), tf.{t.dtype})"
    places = w.value(INT.shaped(t.shape[0]))
    return f"tf.cast(tf.one_hot({places}, {w.size(t.shape[1])}), tf.{t.dtype})"


@rule(25)
def of_any_length(w, t):
    if t.shape != (LOOSE,):
        return None
    fixed = t.shaped(w.dim())

    def bound():
        return w.value(INT, 0) if w.chance(0.6) else ""

    forms = [
        lambda: f"tf.concat([{w.value(t)}, {w.value(w.pick([t, fixed]))}], 0)[:{_LONGEST}]",
        lambda: f"tf.concat([{w.value(t)}, [{w.value(t.shaped())}]], 0)",
        lambda: f"{w.value(w.pick([t, fixed]))}[{bound()}:{bound()}:{bound()}]",
        lambda: f"tf.boolean_mask({w.value(fixed)}, {w.value(fixed.of('bool'))})",
        lambda: f"tf.reshape({w.value(t.shaped(*w.pick(w.shapes)))}, [-1])[:{_LONGEST}]",
        lambda: f"tf.fill([{w.value(INT, 0)} % 20 - 1], {w.value(t.shaped())})",
        lambda: f"tf.tile({w.value(fixed)}, [{w.count()}])",
        lambda: f"tf.repeat({w.value(fixed)}, {w.value(fixed.of('int32'))} % 3)",
    ]
    return w.pick(forms)()


@rule(0.3)
def mapped(w, t):
    if not _is_fixed(t) or w.is_large or t.shape[0] not in (1, 2, 3, 4, 5):
        return None
    rows = w.value(t)
    with w.scope():
        row = w.declare(t.shaped(*t.shape[1:]), "counter")
        return f"tf.map_fn(lambda {row}: {w.value(t.shaped(*t.shape[1:]))}, {rows})"
