"""What each primitive, and each noted call, is in TensorFlow's ops. There is a file per family.

A rule takes the `Translation` that it adds ops to, and then the operands and attributes. If it
raises `CannotExportError`, or there is none, a composite op is decomposed, and any other is refused
where its result is needed. `tensor/notes.py` says what a noted call is.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from headrace._src.ir.primitive import AnyPrimitive

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)
_FAMILIES = """control effects examples gradients images indexing layout linear pointwise
randomness ranks reductions sequences state text windows""".split()
# The primitives that have no rule, by the reason. Where a graph needs one, the save is refused.
WITHOUT_RULES = {
    "it is covered by a noted call": """note join_windows parse_float32 parse_float64 parse_signed
        parse_unsigned format_integers format_decimals hash_strong hash_murmur match_start
        replace_matches count_edits suppress_boxes find_keys enter_keys remove_keys locate_features
        decode_fixed split_values decode_values split_steps locate_steps measure_raw copy_raw
        decode_rows""",
    "only passes make it, after the trace": """decode_usual_image column_sums column_moments
        pack_weights dense_layer convolution_layer schedule border kept_border enter_lane leave_lane
        reach tally detach siblings""",
    "it is part of a dataset": """erase peek cardinality start next holding take_item scan_line
        scan_tfrecord scan_fixed scan_row""",
    "it is part of a strategy": "run_replicas replica_number from_first all_sum all_gather",
    "a graph has nothing like it": "try call host_call py_function sylvester",
}
_RULES: dict[AnyPrimitive | str, Rule] = {}


def rule(*subjects: AnyPrimitive | str) -> Callable[[_R], _R]:
    """Registers the rule of some primitives, or of the noted calls with these names."""

    def register(function: _R) -> _R:
        for subject in subjects:
            assert subject not in _RULES, f"{subject} has two rules"
            _RULES[subject] = function
        return function

    return register


def same(ops: Mapping[AnyPrimitive | str, str]) -> None:
    """For those that are one op with the same operands, and no attributes."""
    for subject, name in ops.items():
        rule(subject)(lambda g, *operands, name=name: g(name, *operands))


@functools.cache
def every() -> Mapping[AnyPrimitive | str, Rule]:
    for family in _FAMILIES:
        importlib.import_module(f"{__name__}.{family}")
    return _RULES
