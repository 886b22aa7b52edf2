"""No public op, and no gradient of one, goes without an answer from outside Headrace."""

import functools
import inspect
import re
from pathlib import Path

import pytest
from ops import table

import headrace as tf

# Ops that rows cannot check, as they draw random numbers or have effects, and the tests that do.
TESTED_ELSEWHERE = {
    "functions/test_print_and_nest.py": "print",
    "functions/test_higher_order.py": "get_static_value numpy_function py_function",
    "habits/test_switches.py": """
        debugging.assert_proper_iterable debugging.disable_check_numerics guarantee_const tuple
        debugging.enable_check_numerics debugging.get_log_device_placement is_symbolic_tensor
        debugging.set_log_device_placement
    """,
    "images/test_codecs.py": "image.decode_gif",
    "ops/test_context.py": """
        control_dependencies get_logger group is_tensor no_op random.create_rng_state timestamp
    """,
    "randomness/test_streams.py": """
        random.fold_in random.get_global_generator random.set_seed
        random.set_global_generator random.split
    """,
}

# Raw ops that have no row of their own. Most only make or pass on a handle, or have an effect.
RAW_WITHOUT_ROWS = """
    Assert Const CudnnRNN DecodeBmp DecodeGif DecodeWebP DisableCopyOnRead FakeParam HashTableV2
    InitializeTableFromTextFileV2 InitializeTableV2 LookupTableExportV2 LookupTableFindV2
    LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2 LookupTableSizeV2 MatchingFiles
    MutableDenseHashTableV2 MutableHashTableOfTensorsV2 MutableHashTableV2 NoOp OptionalFromValue
    OptionalGetValue OptionalNone ParseExampleV2 ParseSequenceExampleV2 PrintV2
    RaggedTensorFromVariant RaggedTensorToVariant ReadFile RngReadAndSkip
    SampleDistortedBoundingBoxV2 StatelessRandomGetAlg StatelessRandomGetKeyCounter
    StatelessRandomGetKeyCounterAlg StatelessSampleDistortedBoundingBox TensorListElementShape
    Timestamp VarHandleOp WriteFile
""".split()


def public_functions(namespace=tf, prefix="", outer=()):
    for name in dir(namespace):
        value = (
            None if name.startswith("_") or name in ("keras", "ray") else getattr(namespace, name)
        )
        if inspect.isfunction(value):
            yield prefix + name, value
        elif inspect.ismodule(value) and value.__name__.startswith("headrace."):
            if value not in outer:
                yield from public_functions(value, f"{prefix}{name}.", (*outer, value))


@functools.cache
def rows_by_op():
    found = {}
    for file in table.files():
        for row in table.rows_of(file).values():
            found.setdefault(table.Named(row.op).find(tf), []).append(row)
    return found


def test_every_public_op_has_a_row_or_a_test():
    elsewhere = [name for names in TESTED_ELSEWHERE.values() for name in names.split()]
    covered = {table.Named(name).find(tf) for name in elsewhere}
    covered |= {op for op, rows in rows_by_op().items() if not all(row.error for row in rows)}
    ops = {op: name for name, op in public_functions() if "._src.ops." in op.__module__}
    assert len(ops) > 400
    assert sorted(name for op, name in ops.items() if op not in covered) == []


def test_a_new_raw_op_has_a_row():
    ops = dict(public_functions(tf.raw_ops))
    assert sorted(name for name, op in ops.items() if op not in rows_by_op()) == RAW_WITHOUT_ROWS


@pytest.mark.parametrize("file", TESTED_ELSEWHERE)
def test_the_tests_named_for_an_op_use_it(file):
    words = set(re.findall(r"\w+", (Path(__file__).parents[1] / file).read_text("utf-8")))
    assert [x for x in TESTED_ELSEWHERE[file].split() if x.split(".")[-1] not in words] == []


def test_every_differentiable_op_has_a_row_with_its_gradient():
    def gives_a_gradient(row):
        _, found = row.differentiate(tf, row.tensors(tf), tf.UnconnectedGradients.NONE)
        return any(gradient is not None for gradient in found)

    unchecked = [rows for rows in rows_by_op().values() if not any(r.has_gradient for r in rows)]
    rows = [row for rows in unchecked for row in rows if not row.error]
    rows = [row for row in rows if not row.op.startswith("raw_ops.")]  # They compose the others.
    rows = [row for row in rows if any(x.dtype.kind in "fc" for x in row.inputs)]
    assert sorted({row.op for row in rows if gives_a_gradient(row)}) == []
