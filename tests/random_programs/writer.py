"""The state of one program while it is written: its chance, its inputs and the names in scope."""

import contextlib
import random
from typing import NamedTuple

from random_programs.trees import marked

SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
REALS = INTEGERS + FLOATS
NUMBERS = REALS + COMPLEX
DTYPES = (*NUMBERS, "bool", "string")
_COMMON = ("float32", "float32", "float32", "float64", "int32", "int32", "int64", "string")

# A dimension is an int; "n" or "m", which each call sets; or LOOSE, which is any length at all.
LOOSE = "?"
# Around a vector's width, and the sizes at which a tensor leaves the stack.
_SMALL = (0, 1, 1, 2, 2, 3, 3, 4, 5, "n", "n", "n", "m", "m", 16, 17, 35, 70)
# Enough for fusion by rows, for threads and for tiles.
_LARGE = ((260, 130), (1030, 129), (64, 520), ("n", 130), ("n", "m"), (3, 110, 128), (140_001,))


class Type(NamedTuple):
    dtype: str
    shape: tuple = ()

    def shaped(self, *shape):
        return Type(self.dtype, shape)

    def of(self, dtype):
        return Type(dtype, self.shape)

    def __str__(self):
        return f"{self.dtype}{list(self.shape)}"


INT, BOOL = Type("int32"), Type("bool")


class Name(NamedTuple):
    """`role` is "tensor", "counter" (never assigned), "variable", "array" or "iterator"."""

    name: str
    type: Type
    role: str


class Grammar:
    """Weighted rules. One gives text, or None if it does not apply."""

    def __init__(self):
        self.rules, self.weights = [], []

    def rule(self, weight):
        def add(function):
            self.rules.append(function)
            self.weights.append(weight)
            return function

        return add

    def apply(self, w, *arguments):
        while True:
            (rule,) = w.random.choices(self.rules, self.weights)
            if (text := rule(w, *arguments)) is not None:
                return text


EXPRESSIONS, STATEMENTS = Grammar(), Grammar()


class Writer:
    """A few dtypes and shapes recur in a program, so that its statements meet."""

    def __init__(self, seed, size, focus):
        self.random = random.Random(seed)
        self.inputs = []  # Names that last for the whole program. They are made when needed.
        self.locals = []
        self.hidden = set()  # Names that the current block must not see.
        self.pipelines = {}  # The source of each iterator among the inputs.
        self.depth = 0  # Left for the expression being written.
        self.in_loop = self.may_return = False
        self.is_closed = False  # In a dataset's function, which makes no inputs.
        self.step = None  # The counter of the Python loop that is being written.
        self.has_lengths = True  # `n` and `m` are in scope.
        self.numbers, self.richness = 0, size
        self.is_large = focus == "large" or self.chance(0.01 * size)
        self.dims = [self.pick(_SMALL) for _ in range(3)]
        self.dtypes = [self.pick(_COMMON if self.chance(0.55) else DTYPES) for _ in range(2)]
        self.shapes = [self._new_shape() for _ in range(2)]
        if self.is_large:
            self.dtypes = [self.pick(("float32", "float32", "float64", *REALS)) for _ in range(2)]
            self.shapes[0] = self.pick(_LARGE)
            self.dims = [self.pick((1, 2, 3)) for _ in range(3)]
            self.shapes[1] = self.pick([self.shapes[0], self.shapes[0][-1:], self.shapes[0][::-1]])

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, prefix):
        self.numbers += 1
        return f"{prefix}{self.numbers}"

    def dim(self):
        dim = self.pick(self.dims)
        return dim if self.has_lengths or isinstance(dim, int) else 3

    def _new_shape(self):
        if self.chance(0.12):
            return (LOOSE,)
        return tuple(self.dim() for _ in range(self.pick((0, 0, 1, 1, 1, 2, 2, 2, 3))))

    def dtype(self, among=DTYPES):
        usual = [dtype for dtype in self.dtypes if dtype in among]
        return self.pick(usual if usual and self.chance(0.85) else among)

    def type(self):
        return Type(self.dtype(), self.pick(self.shapes) if self.chance(0.85) else ())

    def names(self, *roles):
        visible = self.locals if self.is_closed else self.inputs + self.locals
        return [name for name in visible if name.role in roles and name.name not in self.hidden]

    def new_input(self, type_, role):
        self.inputs.append(Name(self.fresh(role[0]), type_, role))
        return self.inputs[-1]

    def some(self, role):
        """A tensor or a Variable, most often one that the program has already."""
        known = self.names(role)
        return self.pick(known) if known and self.chance(0.8) else self.new_input(self.type(), role)

    def declare(self, type_, role):
        self.locals.append(Name(self.fresh(f"my_{role[0]}"), type_, role))
        return self.locals[-1].name

    @contextlib.contextmanager
    def scope(self, **changes):
        before = {key: getattr(self, key) for key in ("locals", *changes)}
        vars(self).update({"locals": list(self.locals)} | changes)
        yield
        vars(self).update(before)

    def value(self, type_, depth=None):
        """An expression of this type."""
        with self.scope(depth=self.depth - 1 if depth is None else depth):
            is_leaf = self.depth <= 0 or self.chance(0.2 + 0.3 / self.richness)
            return marked(type_, self.leaf(type_) if is_leaf else EXPRESSIONS.apply(self, type_))

    def leaf(self, type_):
        known = [name for name in self.names("tensor", "counter", "variable") if name.type == type_]
        if known and self.chance(0.85):
            found = self.pick(known)
        elif self.is_closed or (not type_.shape and self.chance(0.4)):
            return self.constant(type_)
        else:
            found = self.new_input(type_, "variable" if self.chance(0.2) else "tensor")
        return f"{found.name}.read_value()" if found.role == "variable" else found.name

    def constant(self, type_):
        options = {"bool": (True, False), "string": ("", "a", "3")}.get(type_.dtype, (0, 1, 2, 3))
        number = repr(self.pick(options))
        if self.step and type_.dtype in REALS and self.chance(0.5):
            number = self.pick([self.step, f"{self.step} % 3"])
        scalar = f"tf.constant({number}, tf.{type_.dtype})"
        return f"tf.fill({self.sizes(type_.shape)}, {scalar})" if type_.shape else scalar

    def size(self, dim):
        """A dimension, as a number or as that of some tensor."""
        if dim == LOOSE:
            return str(self.random.randrange(4))
        holders = [name for name in self.names("tensor") if dim in name.type.shape]
        if isinstance(dim, int) or not holders or self.chance(0.4):
            return str(dim)
        holder = self.pick(holders)
        return f"tf.shape({holder.name})[{holder.type.shape.index(dim)}]"

    def sizes(self, shape):
        return f"[{', '.join(map(self.size, shape))}]"

    def index(self, dim, shape=()):
        """Indices along a dimension. Now and then, they are out of range."""
        if self.step and not shape and isinstance(dim, int) and self.chance(0.7):
            return f"({self.step} % {dim or 1})"
        found = self.value(INT.shaped(*shape), min(self.depth - 1, 1))
        if self.chance(0.07):
            return found
        return f"({found} % {2 if dim == LOOSE else self.size(dim or 1)})"

    def count(self):
        """How often a loop runs."""
        return self.pick(["2", "3", f"{self.value(INT, 0)} % 4", *["n % 4"] * self.has_lengths])
