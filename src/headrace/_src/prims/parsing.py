"""Primitives that turn strings into a vector by one call of a kernel in `runtime.files`.

The operands are the vector's length, a string that errors quote, and then the kernel's own. The
kernel takes the context, the vector, room for two numbers that describe a fault, and each operand:
an array, which the first always counts as, by its address and size; a scalar as itself. It returns
DONE, NO_MEMORY or a fault. Where there are several strings to quote, a third number picks one.
"""

from __future__ import annotations

import importlib

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, register
from headrace._src.ir.types import TensorType
from headrace._src.kernel.types import INT
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.prims.kernel_calls import EachElement
from headrace._src.runtime.files import examples, raw
from headrace._src.runtime.text.pieces import NO_MEMORY

_COST = 64  # For each string, in the units of `Lowering.spend`.


class _Parse(Primitive):
    """`faults` words each status from the quoted string and the two numbers."""

    effects = Effect.RAISES

    def __init__(self, kernel: str, faults: dict[int, str]) -> None:
        self.module, _, name = kernel.rpartition(".")
        self.faults = faults
        register(self, name)

    def result_type(self, *operands: TensorType, dtype: DType) -> TensorType:
        return TensorType(dtype, (None,))

    def lower(
        self, k: Lowering, length: Array, labels: Array, strings: Array, *rest: Array, dtype: DType
    ) -> Array:
        module = importlib.import_module(f"headrace._src.runtime.files.{self.module}")
        extent = [length.as_dim()]
        k.require_valid(extent)
        result, fault = k.allocate(extent), k.code.stack(INT, 3)
        fault[2] = 0
        arguments = [result.data, fault, k.dense(strings).data, strings.size]
        for x in rest:
            arguments += [k.dense(x).data, x.size] if x.dims else [x.value]
        k.spend(strings.size * _COST)
        status = k.call(getattr(module, self.name), k.context, *arguments)
        with k.code.when(status <= NO_MEMORY, likely=False):
            quoted = k.dense(labels).data[fault[2]] if labels.dims else labels.value
            for code, text in self.faults.items():
                k.check(status != code, text, quoted, fault[0], fault[1])
            k.require(k.code.value(False))
        return result


_MALFORMED = {examples.MALFORMED: "Could not parse example input: record {1} is not a valid {0}."}
_OF_VALUES = {
    examples.MALFORMED: "Could not parse example input: {0} is damaged in record {1}.",
    examples.WRONG_TYPE: "Data types don't match: {0} has another dtype in record {1}.",
}
_MISSING = "{0} is required but could not be found in record {1}. "

LocateFeatures = _Parse("examples.locate_features", _MALFORMED)
DecodeFixed = _Parse(
    "examples.decode_fixed",
    {
        **_OF_VALUES,
        examples.WRONG_COUNT: "Number of values != expected: {0} has {2} values in record {1}.",
        examples.MISSING: _MISSING + "If it is optional, give it a `default_value`.",
    },
)
SplitValues = _Parse("lists.split_values", _OF_VALUES)
DecodeValues = _Parse("lists.decode_values", {})
SplitSteps = _Parse(
    "lists.split_steps",
    {
        examples.MALFORMED: _OF_VALUES[examples.MALFORMED],
        examples.MISSING: _MISSING + "If it is optional, pass `allow_missing=True`.",
    },
)
LocateSteps = _Parse("lists.locate_steps", {})

MeasureRaw = _Parse(
    "raw.measure_raw",
    {
        raw.UNEQUAL: "`decode_raw` requires input strings to all be the same size, and got {1} and "
        "{2} bytes. Pass `fixed_length` to cut or pad them.",
        raw.INDIVISIBLE: "`decode_raw` got {1} bytes, which is not a multiple of the size of {0}.",
    },
)
CopyRaw = _Parse("raw.copy_raw", {})

ToBase64 = EachElement("files.base64.to_base64", dtypes.string)
FromBase64 = EachElement(
    "files.base64.from_base64",
    dtypes.string,
    error="Invalid character or length in base64, whose web-safe form has - and _ for + and /: {}",
)
