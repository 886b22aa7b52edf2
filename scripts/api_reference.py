"""Writes docs/api.md and docs/api/ from the docstrings of the public names."""

import enum
import functools
import inspect
import pkgutil
import textwrap
from pathlib import Path

import headrace as tf

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written by scripts/api_reference.py. Change the docstrings, and run that again. -->"
KERAS = """\
`tf.keras` is Keras 3, which has [its own reference](https://keras.io/api/). `tf.initializers`,
`tf.losses`, `tf.metrics` and `tf.optimizers` are its modules too. See also [Keras](keras.md)."""
OTHERS = """\
`tf.raw_ops` has TensorFlow's [ops by their names in a graph](saved-models.md), and `tf.compat.v1`
has [the old spellings of eager ops](tensorflow.md)."""
UNLISTED = ("_", "keras", "raw_ops", "compat.v1", "compat.v2")
# A name with aliases is described under the first of these that has it, and last under `tf`.
FIRST = "math nn linalg bitwise random strings lookup ragged sparse image io data train".split()
MADE_ONLY_BY_OPS = (
    "Dataset DType Iterator NumpyIterator Optional Profile RaggedTensor Tensor".split()
)
PROPERTIES = property, functools.cached_property


def is_ours(item):
    return str(getattr(item, "__module__", "")).startswith("headrace")


def is_message(item):
    """A protocol buffer class, which is made from a descriptor and so has no docstring."""
    return hasattr(item, "DESCRIPTOR")


def names_in(namespace):
    submodules = {found.name for found in pkgutil.iter_modules(vars(namespace).get("__path__", []))}
    for name in sorted(vars(namespace).get("__all__") or dir(namespace), key=str.lower):
        if not name.startswith("_") and name not in submodules:
            item = getattr(namespace, name)
            if inspect.ismodule(item):
                continue
            if is_ours(item) or is_message(item) or isinstance(item, int | str | None):
                yield name, item


def namespaces():
    root = Path(tf.__file__).parent
    files = (path.relative_to(root).with_suffix("") for path in root.rglob("*.py"))
    paths = {".".join(file.parts).removesuffix(".__init__") for file in files}
    return [*FIRST, *sorted(x for x in paths - set(FIRST) if not x.startswith(UNLISTED))]


@functools.cache
def surface():
    """For each namespace, its public names and what they stand for."""
    found = {f"tf.{path}": functools.reduce(getattr, path.split("."), tf) for path in namespaces()}
    return {path: dict(names_in(module)) for path, module in {**found, "tf": tf}.items()}


@functools.cache
def aliases():
    """Every name of each function and class, by its id."""
    found = {}
    for path, names in surface().items():
        for name, item in sorted(names.items(), key=lambda x: x[0] != getattr(x[1], "__name__", 0)):
            if callable(item):
                found.setdefault(id(item), []).append(f"{path}.{name}")
    return found


def members_of(cls):
    """Its methods and properties, less those described under a public base class."""
    base = public_base(cls)
    owners = [x for x in cls.__mro__ if is_ours(x) and not (base and issubclass(base, x))]
    names = {name for owner in owners for name in vars(owner) if not name.startswith("_")}
    for name in sorted(names - set(dir(base) if base else ())):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, PROPERTIES) or inspect.isroutine(getattr(cls, name, None)):
            if not inspect.ismemberdescriptor(member):
                yield name, member if isinstance(member, PROPERTIES) else getattr(cls, name)


def public_base(cls):
    return next((base for base in cls.__mro__[1:] if id(base) in aliases()), None)


def text_of(item):
    if is_message(item):
        fields = ", ".join(f"`{field.name}`" for field in item.DESCRIPTOR.fields)
        return f"A protocol buffer message, with the fields {fields}."
    if inspect.isclass(item):  # Not what it inherits, nor what `dataclass` makes up.
        own = vars(item).get("__doc__") or ""
        return "" if own.startswith(f"{item.__name__}(") else inspect.cleandoc(own)
    return inspect.getdoc(item) or ""


def undocumented():
    """The public functions, classes, methods and properties that have no docstring."""
    for path, names in surface().items():
        for name, item in names.items():
            if callable(item) and aliases()[id(item)][0] == f"{path}.{name}":
                parts = [(f".{n}", x) for n, x in members_of(item)] if inspect.isclass(item) else []
                yield from (f"{path}.{name}{n}" for n, x in [("", item), *parts] if not text_of(x))


class Shown(str):
    """A default value, as it is written in a call."""

    def __new__(cls, value):
        if callable(value) and hasattr(value, "__name__"):
            return super().__new__(cls, value.__name__)
        text = f"{type(value).__name__}.{value.name}" if isinstance(value, enum.Enum) else None
        return super().__new__(cls, text or ("..." if repr(value)[0] == "<" else repr(value)))

    __repr__ = str.__str__


def call_of(name, item):
    """Without annotations, whose text would differ between versions of Python."""
    if inspect.isclass(item):
        if not is_ours(item.__init__) or name in MADE_ONLY_BY_OPS:
            return name
        item = item.__init__
    if not callable(item):
        return name
    parameters = [
        x.replace(annotation=x.empty, default=x.empty if x.default is x.empty else Shown(x.default))
        for x in inspect.signature(item).parameters.values()
        if x.name != "self" and not x.name.startswith("_")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def bullet(name, item, remark=""):
    summary, *rest = text_of(item).split("\n\n", 1)
    text = "\n\n".join([f"**`{call_of(name, item)}`**: {summary}{remark}", *rest])
    return "-" + textwrap.indent(text, "  ")[1:]


def also(item):
    others = aliases()[id(item)][1:]
    return f" Also {', '.join(f'`{name}`' for name in others)}." if others else ""


def section(name, cls):
    base, call = public_base(cls), call_of(name, cls)
    notes = (f" Extends `{aliases()[id(base)][0]}`." if base else "") + also(cls)
    if issubclass(cls, enum.Enum):
        notes += f" Its values are {', '.join(f'`{value}`' for value in cls.__members__)}."
    members = "\n".join(bullet(*member) for member in members_of(cls))
    return [f"## `{name}`", f"`{call}`" * (call != name), text_of(cls), notes.strip(), members]


def page_of(path):
    functions, classes, constants, elsewhere = [], [], [], []
    for name, item in surface()[path].items():
        home = aliases()[id(item)][0] if callable(item) else None
        if home is None:
            constants.append(f"`{name}`")
        elif home != f"{path}.{name}":
            if (namespace := home.rpartition(".")[0]) != path:
                elsewhere.append(f"[`{name}`]({namespace}.md)")
        elif inspect.isclass(item):
            classes += section(name, item)
        else:
            functions.append(bullet(name, item, also(item)))
    parts = [f"# `{path}`", NOTICE, "\n".join(functions), *classes]
    for title, names in (("Constants", constants), ("Described elsewhere", elsewhere)):
        parts += [f"## {title}", textwrap.fill(", ".join(names), 100)] if names else []
    return "\n\n".join(filter(None, parts)) + "\n"


def pages():
    """The text of each page, by its path."""
    links = "\n".join(f"- [`{path}`](api/{path}.md)" for path in sorted(surface()))
    index = f"# API reference\n\n{NOTICE}\n\nWith `import headrace as tf`:\n\n{links}\n"
    index += f"\n{KERAS}\n\n{OTHERS}\n"
    return {DOCS / "api.md": index} | {DOCS / "api" / f"{x}.md": page_of(x) for x in surface()}


if __name__ == "__main__":
    (DOCS / "api").mkdir(exist_ok=True)
    for page in (DOCS / "api").glob("*.md"):
        page.unlink()
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
    for name in undocumented():
        print(f"{name} has no docstring")
