"""Datasets and iterators, made inside the program or handed to it."""

from random_programs.statements import boxed, loop_body
from random_programs.trees import marked
from random_programs.writer import BOOL, LOOSE, STATEMENTS

rule = STATEMENTS.rule
DATASET = "tf.data.Dataset"
# Stages that give elements of the type that they take.
_ANY_ELEMENT = [
    ".prefetch(2)",
    ".shard(2, 1)",
    ".enumerate().map(lambda _, x: x)",
    f".interleave(lambda x: {DATASET}.from_tensors(x).repeat(2), 2)",
]
_FIXED_ELEMENT = [".batch(2).unbatch()", ".padded_batch(3).map(lambda x: x[-1])"]


def _function(w, element, result):
    with w.scope(depth=3):
        name = w.declare(element, "counter")
        return f"lambda {name}: {w.value(result)}"


def _source(w, t):
    rows = t.shaped(w.pick((0, 1, 3, 5, 7)), *t.shape)
    if w.is_closed:
        seed = w.random.randrange(100)
        return f"{DATASET}.from_tensor_slices(data({seed}, tf.{t.dtype}, {list(rows.shape)}))"
    if w.chance(0.2):
        return f"{DATASET}.from_tensors({w.value(t, 1)})"
    return f"{DATASET}.from_tensor_slices({w.value(rows, 1)})"


def dataset(w, t, stages):
    """A dataset of elements of this type."""
    return marked(f"dataset of {t}", _staged(w, t, stages - 1) if stages else _first(w, t))


def _first(w, t):
    if t.shape == (LOOSE,):
        return f"{_source(w, t.shaped())}.batch({w.pick((1, 2, 3))})"
    return _source(w, t)


def _staged(w, t, stages):
    def same():
        return dataset(w, t, stages)

    def mapped():
        source = w.pick([t, t.of(w.dtype()), t.shaped()])
        return f"{dataset(w, source, stages)}.map({_function(w, source, t)})"

    def batched():
        if t.shape != (LOOSE,) and t.shape[:1] not in [(1,), (2,), (3,)]:
            return mapped()
        rows = dataset(w, t.shaped(*t.shape[1:]), stages)
        size = "2" if t.shape == (LOOSE,) else f"{t.shape[0]}, drop_remainder=True"
        windows = f"{rows}.window(3, 2).flat_map(lambda window: window.batch({size}))"
        return f"{rows}.batch({size})" if w.chance(0.8) else windows

    forms = [
        *[mapped, batched] * 3,
        lambda: f"{same()}.filter({_function(w, t, BOOL)})",
        lambda: f"{same()}.filter({_function(w, t, BOOL)})",
        lambda: f"{same()}.{w.pick(['take', 'skip', 'repeat'])}({w.random.randrange(4)})",
        lambda: f"{same()}.repeat(2)",
        lambda: f"{same()}.take_while({_function(w, t, BOOL)})",
        lambda: f"{same()}.concatenate({dataset(w, t, 0)})",
        lambda: same() + w.pick(_ANY_ELEMENT + _FIXED_ELEMENT * (LOOSE not in t.shape)),
        lambda: f"{same()}.shuffle({w.pick((1, 3, 9))}, seed=1, reshuffle_each_iteration=False)",
        lambda: f"{same()}.flat_map(lambda x: {DATASET}.from_tensors(x).repeat(2))",
        lambda: f"{DATASET}.zip({same()}, {dataset(w, t, 0)}).map(lambda x, y: {w.pick('xy')})",
    ]
    return w.pick(forms)()


def _fixed(shape):
    return tuple(3 if dim in ("n", "m") else dim for dim in shape)


def _element(w):
    t = w.type()
    return t.shaped(*_fixed(t.shape))


def _local_dataset(w, t):
    """Its functions see no tensor of the program, which could change before they run."""
    with w.scope(hidden={name.name for name in w.inputs + w.locals}, is_closed=w.chance(0.5)):
        known = len(w.inputs)
        text = dataset(w, t, w.pick((0, 1, 1, 2)))
    for place in range(known, len(w.inputs)):
        if w.inputs[place].role == "tensor":
            w.inputs[place] = w.inputs[place]._replace(role="counter")
    return text


def _iterator(w):
    known = w.names("iterator")
    if known and w.chance(0.8):
        return w.pick(known)
    made = w.new_input(_element(w), "iterator")
    shapes = [_fixed(shape) for shape in w.shapes]
    with w.scope(is_closed=True, has_lengths=False, locals=[], shapes=shapes):
        w.pipelines[made.name] = dataset(w, made.type, w.pick((0, 1, 1, 2)))
    return made


@rule(0.8)
def loop_over_elements(w, nesting):
    if not nesting or w.is_large:
        return None
    if w.chance(0.4):
        source, t, _ = _iterator(w)
    else:
        t = _element(w)
        source = _local_dataset(w, t)
    name, body = loop_body(w, 1, t)
    return f"for {name} in {source}:{body}"


@rule(0.8)
def next_element(w, nesting):
    if w.is_large:
        return None
    name, t, _ = _iterator(w)
    targets = [target.name for target in w.names("tensor") if target.type == t]
    return f"{w.pick(targets) if targets else w.declare(t, 'tensor')} = next({name})"


@rule(0.2)
def new_iterator(w, nesting):
    if w.is_large:
        return None
    t = _element(w)
    source = _local_dataset(w, t)
    return f"{w.declare(t, 'iterator')} = iter({source})"


@rule(0.2)
def fold(w, nesting):
    t = _element(w)
    if w.is_large or LOOSE in t.shape:
        return None
    source, initial = _local_dataset(w, t), boxed(w, t, 1)
    with w.scope(is_closed=True, locals=[]):
        names = f"{w.declare(t, 'counter')}, {w.declare(t, 'counter')}"
        step = f"lambda {names}: {w.value(t, 2)}"
    return f"{w.declare(t, 'tensor')} = {source}.reduce({initial}, {step})"
