"""Regular expressions, with RE2's syntax and its choice among matches."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import public
from headrace._src.ops.ragged.elementwise import map_flat
from headrace._src.ops.text.arguments import as_strings, one_string
from headrace._src.ops.text.patterns import compile_pattern
from headrace._src.prims import strings
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert, static_value
from headrace._src.tensor.notes import noted

# A rewrite is valid up to its first backslash that escapes neither a digit nor a backslash.
_VALID_REWRITE = re.compile(rb"(?:[^\\]|\\[0-9\\])*")
_ESCAPE = re.compile(rb"\\(.)")


def _with_texts(
    apply: Callable[..., Tensor], x: Any, dtype: DType, *options: bool, **texts: TensorLike
) -> Any:
    """`apply(strings, *texts, *options)`. Texts known only at run time need Python there."""
    tensors = [one_string(text, name) for name, text in texts.items()]
    known = [static_value(text) for text in tensors]

    def on_host(flat: Any, *arrays: Any) -> list[Any]:
        return [
            apply(Tensor(flat, dtypes.string), *(array[()] for array in arrays), *options)._value
        ]

    @noted("regex")
    def on_flat(flat: Tensor, tensors: list[Tensor], *options: bool) -> Tensor:
        if all(array is not None for array in known):
            return apply(flat, *(array[()] for array in known if array is not None), *options)
        return host_call(on_host, [flat, *tensors], [flat._type._replace(dtype=dtype)])[0]

    return map_flat(lambda flat: on_flat(flat, tensors, *options), as_strings(x))


def _full_match(x: Tensor, pattern: bytes) -> Tensor:
    return bind(strings.MatchStart, x, convert(compile_pattern(pattern, True).program))


@public
def regex_full_match(input: TensorLike, pattern: TensorLike, name: str | None = None) -> Any:
    """Whether the whole of each string matches `pattern`."""
    return _with_texts(_full_match, input, dtypes.bool_, pattern=pattern)


@public
def regex_replace(
    input: TensorLike,
    pattern: TensorLike,
    rewrite: TensorLike,
    replace_global: bool = True,
    name: str | None = None,
) -> Any:
    r"""Replaces every match, or the first, by `rewrite`, in which `\1` to `\9` are groups."""

    def replace(x: Tensor, pattern: bytes, rewrite: bytes, everywhere: bool) -> Tensor:
        program, groups = compile_pattern(pattern, False)
        if any(int(mark) > groups for mark in _ESCAPE.findall(rewrite) if mark.isdigit()):
            return x.__copy__()  # As RE2 does.
        valid = next(_VALID_REWRITE.finditer(rewrite))[0]
        facts = convert(program), convert(valid), convert(everywhere)
        return bind(strings.ReplaceMatches, x, *facts)

    return _with_texts(
        replace, input, dtypes.string, bool(replace_global), pattern=pattern, rewrite=rewrite
    )
