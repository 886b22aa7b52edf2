"""Gradients through branches, loops and updates in place.

All that is differentiated is piecewise a polynomial in small whole float64 numbers, so the order in
which cotangents add up cannot change a bit.
"""

from random_programs.trees import block, marked
from random_programs.writer import BOOL, LOOSE, STATEMENTS, Type


def _whole(w, t):
    return f"tf.cast({w.value(t.of('int32'), 0)} % 5 - 2, tf.float64)"


def _smooth(w, t, names, depth):
    def part():
        return _smooth(w, t, names, depth - 1)

    if depth == 0:
        return marked(f"smooth {t}", w.pick(names))
    forms = [
        lambda: f"({part()} {w.pick('+-*')} {part()})",
        lambda: f"({part()} * {_whole(w, t.shaped(*t.shape[1:]))})",
        lambda: f"tf.maximum({part()}, {part()})",
        lambda: f"tf.abs({part()})",
        lambda: f"tf.where({w.value(t.of('bool'), 1)}, {part()}, {part()})",
    ]
    if t.shape:
        axis, rows = w.random.randrange(len(t.shape)), t.shape[0]
        forms += [
            lambda: f"({part()} - tf.reduce_sum({part()}, {axis}, keepdims=True))",
            lambda: f"{part()}[::-1]",
            lambda: f"tf.cumsum({part()}, {axis})",
            lambda: f"tf.concat([{part()}[1:], {part()}[:1]], 0)",
            lambda: f"tf.gather({part()}, {w.index(rows, (rows,))})",
        ]
    if len(t.shape) == 2:
        forms.append(lambda: f"({part()} @ {_whole(w, t.shaped(t.shape[1], t.shape[1]))})")
    return marked(f"smooth {t}", w.pick(forms)())


def _step(w, t, names, nesting):
    y, value = names[1], f"tf.clip_by_value({_smooth(w, t, names, 1)}, -4, 4)"
    if nesting and w.chance(0.6):
        if w.chance(0.5):
            return f"if {w.value(BOOL, 1)}:{block(_step(w, t, names, nesting - 1))}"
        leave = [f"if {w.value(BOOL, 1)}:{block('break')}"] * w.chance(0.3)
        return f"for _ in tf.range({w.count()}):{block(_step(w, t, names, 0), *leave)}"
    if t.shape and t.shape[0] and w.chance(0.3):
        return f"{y}[{w.index(t.shape[0])}] = {value}[0]"
    return f"{y} = {value}"


@STATEMENTS.rule(1)
def gradient(w, nesting):
    t = Type("float64", w.pick(w.shapes))
    if LOOSE in t.shape or w.is_large:
        return None
    x, y, tape = w.fresh("x"), w.fresh("y"), w.fresh("tape")
    first = f"{x} = {_whole(w, t)}"
    steps = [_step(w, t, [x, y], min(nesting, 2)) for _ in range(w.pick((1, 2)))]
    inside = block(f"{tape}.watch({x})", f"{y} = {x} * 1", *steps, f"{y} = {y} * {y}")
    found = f"{tape}.gradient({y}, {x}, unconnected_gradients='zero')"
    return (
        f"{first}\nwith tf.GradientTape() as {tape}:{inside}"
        f"{w.declare(t, 'tensor')} = tf.convert_to_tensor({found}) + 0"
    )
