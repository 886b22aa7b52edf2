"""Statements: assignments, updates in place, Variables, TensorArrays, control flow and errors."""

from random_programs.movement import rows_of, scattered_into
from random_programs.trees import block
from random_programs.writer import BOOL, INT, LOOSE, NUMBERS, REALS, STATEMENTS

rule = STATEMENTS.rule
_ANY_ERROR = "(tf.errors.InvalidArgumentError, KeyError, AssertionError, StopIteration)"
RETURN = "return RESULTS"  # The program's results are chosen last.


def statements(w, nesting, count=None, first=()):
    """`nesting` says how many blocks may still open inside these."""
    with w.scope(depth=2):
        count = count or w.pick((1, 1, 2, 2, 3))
        return block(*first, *(STATEMENTS.apply(w, nesting) for _ in range(count)))


def boxed(w, type_, depth=2):
    """A value in a new box. It may still share its buffer with another name."""
    return f"tf.identity({w.value(type_, depth)})"


@rule(8)
def assignment(w, nesting):
    target = w.some("tensor")
    if target.type.dtype in NUMBERS and LOOSE not in target.type.shape and w.chance(0.3):
        return f"{target.name} {w.pick(['+=', '-='])} {w.value(target.type, 2)}"
    return f"{target.name} = {boxed(w, target.type, w.pick((0, 2, 2, 3)))}"


@rule(3)
def definition(w, nesting):
    type_ = w.type()
    value = boxed(w, type_, w.pick((0, 2)))
    return f"{w.declare(type_, 'tensor')} = {value}"


@rule(0.3)
def second_name(w, nesting):
    """Two names for one box: an item assigned through either shows in both."""
    first = w.some("tensor")
    return f"{w.declare(first.type, 'tensor')} = {first.name}"


@rule(1.5)
def rebinding(w, nesting):
    """Gives a name another's very box, with an item assignment beside it."""
    target = w.some("tensor")
    if not target.type.shape:
        return None
    others = [name for name in w.names("tensor") if name.type == target.type and name != target]
    source = w.pick(others) if others else w.new_input(target.type, "tensor")
    assigned = w.pick([target, source])
    lines = [
        f"{target.name} = {source.name}",
        "{}[{}] = {}".format(assigned[0], *_part(w, assigned)),
    ]
    w.random.shuffle(lines)
    if nesting and w.chance(0.4):
        return f"if {w.value(BOOL, 1)}:{block(lines[0])}else:{block(lines[1])}"
    return "\n".join(lines)


@rule(1.5)
def exchange(w, nesting):
    a = w.some("tensor")
    others = [name for name in w.names("tensor") if name.type == a.type and name != a]
    b = w.pick(others) if others else w.new_input(a.type, "tensor")
    return f"{a.name}, {b.name} = tf.identity({b.name}), {boxed(w, a.type, 1)}"


def _part(w, target):
    """A subscript, and a value for it."""
    t = target.type
    axis = w.random.randrange(len(t.shape))
    before, dim = ":, " * axis, t.shape[axis]
    if dim == 0 or w.chance(0.3):
        own = f"{target.name}[{before}"
        shifts = [("1:", f"{own}:-1]"), (":-1", f"{own}1:]"), (":", f"{own}::-1]")]
        where, value = w.pick([*shifts, ("::2", None), ("1:", None)])
        value = value or f"tf.broadcast_to({w.value(t.shaped())}, tf.shape({own}{where}]))"
        return before + where, value
    if len(t.shape) > 1 and all(t.shape) and w.chance(0.4):
        return ", ".join(map(w.index, t.shape)), w.value(t.shaped())
    return before + w.index(dim), w.value(t.shaped(*t.shape[:axis], *t.shape[axis + 1 :]))


@rule(7)
def update_in_place(w, nesting):
    target = w.some("tensor")
    if not target.type.shape:
        return None
    if target.type.shape[0] and w.chance(0.3):
        return f"{target.name} = {scattered_into(w, target.name, target.type)}"
    return "{}[{}] = {}".format(target.name, *_part(w, target))


@rule(9)
def variable_update(w, nesting):
    target = w.some("variable")
    name, t = target.name, target.type
    if t.shape and w.chance(0.3):
        return "{}[{}].assign({})".format(name, *_part(w, target))
    if t.shape and t.shape[0] and w.chance(0.25):
        kind = w.pick(["update", *["add", "sub"] * (t.dtype in REALS)])
        indices, rows = rows_of(w, t)
        return f"{name}.scatter_nd_{kind}({indices}[:, None], {w.value(rows)})"
    adds = t.dtype in NUMBERS and LOOSE not in t.shape
    return f"{name}.{w.pick(['assign', *['assign_add', 'assign_sub'] * adds])}({w.value(t, 2)})"


@rule(2)
def read_then_write(w, nesting):
    """A formula over a Variable that is used only after the Variable has changed."""
    source = w.some("variable")
    with w.scope(locals=[source, *w.locals], hidden={name.name for name in w.inputs} - {source[0]}):
        value = boxed(w, source.type)
    update = f"{source.name}.assign({w.value(source.type, 2)})"
    return f"{w.declare(source.type, 'tensor')} = {value}\n{update}"


@rule(1)
def new_array(w, nesting):
    t = w.type()
    if LOOSE in t.shape or w.is_large:
        return None
    first = w.value(t, 1)
    array = f"tf.TensorArray(tf.{t.dtype}, 0, dynamic_size=True).write(0, {first})"
    return f"{w.declare(t, 'array')} = {array}"


@rule(12)
def array_use(w, nesting):
    if not w.names("array"):
        return None
    name, t, _ = w.pick(w.names("array"))
    place = f"{w.value(INT, 0)} % {name}.size()" if w.chance(0.9) else f"{name}.size() + 1"
    if w.chance(0.6):
        place = w.pick([f"{w.value(INT, 0)} % {name}.size()", f"{name}.size()"])
        return f"{name} = {name}.write({place}, {w.value(t, 2)})"
    read = w.pick([f"{name}.read({place})", f"{name}.stack()[{place}]"])
    return f"{w.declare(t, 'tensor')} = tf.identity({read})"


@rule(1)
def host_call(w, nesting):
    return f"note(log, {w.value(w.type(), 1)})"


@rule(5)
def branch(w, nesting):
    if not nesting:
        return None
    text = f"if {w.value(BOOL, 2)}:{statements(w, nesting - 1)}"
    return text + (f"else:{statements(w, nesting - 1)}" if w.chance(0.5) else "")


def loop_body(w, nesting, type_):
    """The name of the loop's element, and its block."""
    with w.scope(in_loop=True):
        return w.declare(type_, "counter"), statements(w, nesting - 1)


@rule(5)
def loop(w, nesting):
    if not nesting:
        return None
    rows = w.type()
    if w.chance(0.2) and rows.shape and rows.shape[0] in (0, 1, 2, 3, 4, 5):
        source = boxed(w, rows, 1)
        return "for {1} in {0}:{2}".format(
            source, *loop_body(w, nesting, rows.shaped(*rows.shape[1:]))
        )
    count, test = w.count(), w.value(BOOL, 2) if w.chance(0.25) else None
    counter, body = loop_body(w, nesting, INT)
    if test:
        # The counter moves in the test, where shrinking cannot remove it.
        return (
            f"{counter} = tf.constant(-1)\nwhile ({counter} := {counter} + 1) < 3 and {test}:{body}"
        )
    otherwise = f"else:{statements(w, 0, 1)}" if w.chance(0.1) else ""
    return f"for {counter} in tf.range({count}):{body}{otherwise}"


@rule(0.15)
def python_loop(w, nesting):
    """It is unrolled while tracing, and long enough for a pass to roll it up again."""
    if w.step or w.in_loop or w.is_large:
        return None
    t, step, history = w.some("tensor").type, w.fresh("step"), w.fresh("history")
    with w.scope(step=step, may_return=False, depth=2):
        inside = [STATEMENTS.apply(w, int(w.chance(0.2))) for _ in range(w.pick((1, 2, 3)))]
        lagged = w.pick([name.name for name in w.names("tensor") if name.type == t])
        inside += [f"{history}.append({boxed(w, t)})"]
        inside += [f"{lagged} = tf.identity({history}[-{w.random.randint(1, 6)}])"] * w.chance(0.5)
    text = f"{history} = [{boxed(w, t, 0)}] * 6\nfor {step} in range({w.pick((35, 70))}):"
    kept = f"{w.declare(t, 'tensor')} = tf.identity({history}[{w.pick((-1, -2, -4, 9))}])"
    if LOOSE not in t.shape and w.chance(0.5):
        kept += f"\nnote(log, tf.stack({history}[{w.pick((':', '::2', '::-1', '-3:'))}]))"
    return text + block(*inside) + kept


@rule(3)
def jump(w, nesting):
    jumps = ["break", "continue"] * 4 * w.in_loop + [RETURN] * w.may_return
    if not jumps or not (w.in_loop or w.chance(0.4)):
        return None
    return f"if {w.value(BOOL, 2)}:{block(w.pick(jumps))}"


@rule(0.8)
def failure(w, nesting):
    test = w.value(BOOL, 2)
    forms = [f"if {test}:{block('raise KeyError')}", f"assert {test}"]
    return w.pick([*forms, f"tf.debugging.assert_equal({test}, True)"])


@rule(1.5)
def handler(w, nesting):
    if not nesting:
        return None
    with w.scope(depth=2):
        inside = [STATEMENTS.apply(w, nesting - 1), failure(w, 0), STATEMENTS.apply(w, 0)]
    if w.chance(0.25):
        with w.scope(in_loop=False, may_return=False):
            return f"try:{block(*inside)}finally:{statements(w, 0, 1)}"
    caught = w.pick(["tf.errors.InvalidArgumentError", *[_ANY_ERROR] * 2])
    return f"try:{block(*inside)}except {caught}:{statements(w, 0, 1)}"
