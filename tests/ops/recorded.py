"""TensorFlow's answers to the rows, kept in `answers/`: one file for each file of rows.

A file's first line is `{"format": 1, "tensorflow": version}`. Each other line is
`[op, key, answer]`, in sorted order, so that additions merge. The key is a hash of what the row
computes. The answer is `{"raises": [class and its bases]}`, or a list of `[dtype, shape, data]`:
little-endian bytes, deflated and in base64, or for strings a list of each one in base64.
"""

import ast
import base64
import functools
import hashlib
import json
import types
import zlib
from pathlib import Path

import numpy as np
from ops import table

FORMAT = 1
FOLDER = Path(__file__).parent / "answers"
COMMAND = "PYTHONPATH=tests /python/with/tensorflow -m ops.record"


def key_of(row):
    """Changes with the op, its arguments and the code around it, and not with tolerances."""
    content = (row.op, row.args, row.kwargs, row.caller, row.has_gradient, row.gradient_is_numeric)
    return hashlib.sha256(_described(content, ()).encode()).hexdigest()[:12]


def _described(value, callers):
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({','.join(_described(x, callers) for x in value)})"
    if isinstance(value, dict):
        return "dict" + _described(sorted(value.items()), callers)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{_contents(np.asarray(value))}"
    if isinstance(value, functools.partial):
        return _described((value.func, value.args, value.keywords), callers)
    if isinstance(value, types.FunctionType) and value.__module__.startswith("ops."):
        return "" if value in callers else _described(_parts(value), (*callers, value))
    return getattr(value, "__name__", None) or repr(value)


def _contents(array):
    if array.dtype == object:
        return array.tolist()
    if array.dtype.name in ("float64", "complex128"):
        # The last bits of an input that was itself computed may depend on the machine.
        fraction, exponent = np.frexp(np.nan_to_num([array.real, array.imag], nan=1e300))
        array = np.array([fraction, exponent], "float32")
    return hashlib.sha256(array.tobytes()).hexdigest()


def _parts(function):
    """A function's source, and the values that it takes from around it."""
    node = _definition(function.__code__)
    used = sorted({name.id for name in ast.walk(node) if isinstance(name, ast.Name)})
    outer = [function.__globals__[name] for name in used if name in function.__globals__]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    body = node.body if isinstance(node.body, list) else [node.body]
    code = [line for line in body if not isinstance(getattr(line, "value", None), ast.Constant)]
    source = [ast.unparse(part) for part in (node.args, *code)]
    return source, outer, cells, function.__defaults__


@functools.cache
def _definitions(path):
    nodes = ast.walk(ast.parse(Path(path).read_text("utf-8")))
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


@functools.cache
def _definition(code):
    """The innermost function on the code's first line that holds all of its instructions."""
    places = [(line, start) for line, _, start, end in code.co_positions() if start or end]

    def holds(node):
        first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return node.lineno == code.co_firstlineno and all(first <= at <= last for at in places)

    return list(filter(holds, _definitions(code.co_filename)))[-1]


def encoded(outcome):
    if isinstance(outcome, Exception):
        return {"raises": [cls.__name__ for cls in type(outcome).__mro__[:-3]]}
    return [[x.dtype.name, x.shape, _encoded_data(x)] for x in outcome]


def _encoded_data(array):
    if array.dtype == object:
        return [base64.b64encode(text).decode() for text in array.flat]
    return base64.b64encode(zlib.compress(array.tobytes(), 9, wbits=-15)).decode()


def decoded(answer):
    """The arrays of an answer that is not an exception."""
    return [_decoded_data(dtype, data).reshape(shape) for dtype, shape, data in answer]


def _decoded_data(dtype, data):
    if dtype == "object":
        return np.array([base64.b64decode(text) for text in data], object)
    return np.frombuffer(zlib.decompress(base64.b64decode(data), -15), table.array(0, dtype).dtype)


@functools.cache
def answers_to(file):
    path = FOLDER / f"{file}.jsonl"
    if not path.exists():
        return {}
    header, *lines = map(json.loads, path.read_text().splitlines())
    assert header["format"] == FORMAT, f"{path} has another format. Run `{COMMAND} --all`."
    return {key: answer for _, key, answer in lines}


def write(file, lines, version):
    lines = [{"format": FORMAT, "tensorflow": version}, *sorted(lines, key=lambda line: line[:2])]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    (FOLDER / f"{file}.jsonl").write_text(text)
