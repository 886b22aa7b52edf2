"""Expressions that compute. Each must give the same bits however it is evaluated.

Where the order of a float sum is free, its terms are first made small whole numbers. Adding 0
hides the sign of a zero that such an order decides.
"""

from random_programs.writer import (
    BOOL,
    COMPLEX,
    EXPRESSIONS,
    FLOATS,
    INTEGERS,
    LOOSE,
    NUMBERS,
    REALS,
    SIGNED,
    Type,
)

rule = EXPRESSIONS.rule


def operands(w, t, count=2):
    """Expressions that broadcast to the type."""
    shapes = [t.shape]
    for _ in range(count - 1):
        tail = t.shape[w.random.randint(0, len(t.shape)) :] if w.chance(0.4) else t.shape
        if LOOSE in t.shape and w.chance(0.85):
            tail = ()
        shapes.append(tuple(1 if w.chance(0.12) else dim for dim in tail))
    w.random.shuffle(shapes)
    return [w.value(t.shaped(*shape)) for shape in shapes]


def whole(w, t, limit=3):
    """Numbers whose sums and products do not depend on their order."""
    if t.dtype in COMPLEX:
        return f"tf.cast({w.value(t.of('int32'))} % {limit + 1}, tf.{t.dtype})"
    if t.dtype in FLOATS:
        return f"tf.round(tf.clip_by_value({w.value(t)}, {-limit}, {limit}))"
    return w.value(t)


def unsigned_zero(text, t):
    return f"({text} + 0)" if t.dtype in FLOATS + COMPLEX else text


@rule(14)
def binary(w, t):
    if t.dtype == "bool":
        forms = ["({} & {})", "({} | {})", "({} ^ {})"]
    elif t.dtype == "string":
        forms = ["tf.strings.substr({} + {}, 0, 400)"]
    else:
        forms = ["({} + {})", "({} + {})", "({} - {})", "({} * {})", "({} * {})"]
    if t.dtype in REALS:
        forms += [unsigned_zero(f"tf.{name}({{}}, {{}})", t) for name in ("maximum", "minimum")]
    if t.dtype in FLOATS:
        forms += ["({} / {})", w.pick(["({} // {})", "({} % {})", "tf.math.divide_no_nan({}, {})"])]
    if t.dtype in INTEGERS:
        divisor = "{}" if w.chance(0.25) else "tf.bitwise.bitwise_or({}, 1)"
        division = w.pick(["math.floordiv", "math.floormod", "truncatediv", "truncatemod"])
        bitwise = w.pick(["bitwise_and", "bitwise_xor", "left_shift", "right_shift"])
        forms += [f"tf.{division}({{}}, {divisor})", f"tf.bitwise.{bitwise}({{}}, {{}})"]
    return w.pick(forms).format(*operands(w, t))


@rule(4)
def unary(w, t):
    names = ["identity", "stop_gradient", "zeros_like"]
    names += ["logical_not"] * 4 * (t.dtype == "bool") + ["math.conj"] * 4 * (t.dtype in COMPLEX)
    names += ["negative", "abs", "sign", "square", "nn.relu"] * (t.dtype in SIGNED + FLOATS)
    names += ["floor", "math.ceil", "round", "sqrt", "math.reciprocal"] * (t.dtype in FLOATS)
    names += ["bitwise.invert"] * 2 * (t.dtype in INTEGERS)
    return f"tf.{w.pick(names)}({w.value(t)})"


@rule(25)
def comparison(w, t):
    if t.dtype != "bool":
        return None
    dtype = w.dtype() if t.shape or w.chance(0.5) else "int32"
    if dtype in FLOATS and w.chance(0.15):
        return f"tf.math.{w.pick(['is_nan', 'is_finite'])}({w.value(t.of(dtype))})"
    symbol = w.pick(["==", "!=", *["<", "<=", ">", ">="] * (dtype in REALS)])
    x, y = operands(w, t.of(dtype))
    if symbol in ("==", "!="):  # The operators give False for shapes that do not broadcast.
        return f"tf.{'equal' if symbol == '==' else 'not_equal'}({x}, {y})"
    return f"({x} {symbol} {y})"


@rule(3)
def select(w, t):
    if LOOSE in t.shape:
        return None
    mask = w.value(Type("bool", t.shape[w.random.randint(0, len(t.shape)) :]))
    return "tf.where({}, {}, {})".format(mask, *operands(w, t))


@rule(5)
def cast(w, t):
    source = w.dtype()
    if t.dtype == "string":
        return f"tf.strings.as_string({w.value(t.of(w.dtype(SIGNED)))})"
    if source == "string":
        forms = ["tf.strings.length({})", "tf.strings.to_hash_bucket_fast({}, 11)"]
        return f"tf.cast({w.pick(forms).format(w.value(t.of(source)))}, tf.{t.dtype})"
    if source in COMPLEX and t.dtype not in COMPLEX:
        part = f"tf.math.{w.pick(['real', 'imag'])}({w.value(t.of(source))})"
        return f"tf.cast({part}, tf.{t.dtype})"
    return f"tf.cast({w.value(t.of(source))}, tf.{t.dtype})"


@rule(0.5)
def bitcast(w, t):
    twins = [d for d in INTEGERS if d[-2:] == t.dtype[-2:] and t.dtype in REALS]
    return f"tf.bitcast({w.value(t.of(w.pick(twins)))}, tf.{t.dtype})" if twins else None


def _reduced(w, source, arguments):
    t = source
    if t.dtype == "string":
        return f"tf.strings.substr(tf.strings.reduce_join({w.value(t)}{arguments}), 0, 400)"
    if t.dtype == "bool":
        return f"tf.reduce_{w.pick(['any', 'all'])}({w.value(t)}{arguments})"
    kind = w.pick(["sum", "sum", *["max", "min", "prod"] * (t.dtype in REALS)])
    operand = {"sum": lambda: whole(w, t), "prod": lambda: whole(w, t, 1)}.get(kind)
    return unsigned_zero(f"tf.reduce_{kind}({(operand or (lambda: w.value(t)))()}{arguments})", t)


def widened(w, t, count=1):
    """A type with more axes than `t`, and which those are. Often it is one of the program's."""
    for shape in w.random.sample(w.shapes, len(w.shapes)):
        for axis in range(len(shape) if count == 1 else 0):
            if shape[:axis] + shape[axis + 1 :] == t.shape:
                return t.shaped(*shape), [axis]
    shape, axes = list(t.shape), sorted(w.random.sample(range(len(t.shape) + count), count))
    for axis in axes:
        shape.insert(axis, w.dim() if len(t.shape) < 2 else w.pick((1, 2, 3)))
    return t.shaped(*shape), axes


@rule(6)
def reduction(w, t):
    if LOOSE in t.shape or len(t.shape) > 2:
        return None
    if not t.shape and w.chance(0.6):
        return _reduced(w, t.shaped(*w.pick(w.shapes)), "")
    source, axes = widened(w, t, w.pick((1, 1, 1, 2)))
    return _reduced(w, source, f", axis={axes}")


@rule(3)
def against_its_rows(w, t):
    """The pattern of softmax and of normalisation, which is fused by rows."""
    if len(t.shape) < 2 or t.dtype not in REALS:
        return None
    axis = -1 if w.chance(0.8) else 0
    x, total = w.value(t), f"tf.reduce_{w.pick(['max', 'min'])}(y, {axis}, keepdims=True)"
    form = w.pick(["y - {}", "{} * y", f"y + tf.reduce_max(y - {{}}, {axis}, keepdims=True)"])
    return unsigned_zero(f"(lambda y: {form.format(unsigned_zero(total, t))})({x})", t)


@rule(1)
def place_of_extreme(w, t):
    if t.dtype not in ("int32", "int64") or LOOSE in t.shape or len(t.shape) > 2:
        return None
    source, (axis,) = widened(w, t.of(w.dtype(REALS)))
    if source.shape[axis] == 0:
        return None
    return f"tf.arg{w.pick(['max', 'min'])}({w.value(source)}, {axis}, tf.{t.dtype})"


@rule(1)
def running_total(w, t):
    if not t.shape or t.dtype not in NUMBERS:
        return None
    options = f"{w.random.randrange(len(t.shape))}, {w.chance(0.3)}, {w.chance(0.3)}"
    return unsigned_zero(f"tf.cumsum({whole(w, t)}, {options})", t)


@rule(3)
def matrix_product(w, t):
    if len(t.shape) < 2 or t.dtype not in ("int32", "int64", *FLOATS, *COMPLEX):
        return None
    *batch, rows, columns = t.shape
    inner = w.pick((1, 7, 64, 150)) if w.is_large else w.dim()
    flips = w.chance(0.3), w.chance(0.3)
    a = whole(w, t.shaped(*batch, *(rows, inner)[:: -1 if flips[0] else 1]))
    b = whole(w, t.shaped(*w.pick([batch, []]), *(inner, columns)[:: -1 if flips[1] else 1]))
    return unsigned_zero(f"tf.matmul({a}, {b}, {flips[0]}, {flips[1]})", t)


@rule(0.5)
def ordered(w, t):
    if not t.shape or t.dtype not in ("int32", "int64", "float32", "float64"):
        return None
    direction = w.pick(["ASCENDING", "DESCENDING"])
    return unsigned_zero(f"tf.sort({w.value(t)}, direction={direction!r})", t)


@rule(0.3)
def random_bits(w, t):
    if t.dtype not in ("int32", "int64", "float32") or not t.shape:
        return None
    seed = f"[{w.value(Type('int32'), 0)}, 1]"
    return f"tf.random.stateless_uniform({w.sizes(t.shape)}, {seed}, 0, 8, tf.{t.dtype})"


@rule(1.5)
def conditional(w, t):
    test, x, y = w.value(BOOL), w.value(t), w.value(t)
    if w.chance(0.5):
        return f"tf.cond({test}, lambda: tf.identity({x}), lambda: tf.identity({y}))"
    return f"(tf.identity({x}) if {test} else tf.identity({y}))"


@rule(4)
def short_circuit(w, t):
    if t != BOOL:
        return None
    return f"tf.identity({w.value(t)} {w.pick(['and', 'or'])} {w.value(t)})"


def inexact(w):
    """An expression that need only be close. It must not feed anything else."""
    t = Type(w.dtype(("float32", "float64")), w.pick(w.shapes))
    x = f"tf.clip_by_value({w.value(t, 2)}, -8, 8)"
    forms = ["tf.exp({})", "tf.tanh({})", "tf.sigmoid({})", "tf.math.log(tf.abs({}))", "tf.sin({})"]
    forms += ["tf.math.erf({})", "tf.reduce_mean(tf.abs({}))"]
    forms += ["tf.nn.softmax({})", "tf.reduce_logsumexp({}, -1)"] * 2 * bool(t.shape)
    return w.pick(forms).format(x)
