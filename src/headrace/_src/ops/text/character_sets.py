"""Sets of Unicode characters, as sorted lists of disjoint `(first, last)` codes."""

from __future__ import annotations

import collections
import functools
import itertools
import json
import string
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Ranges = list[tuple[int, int]]
LAST_CODE = 0x10FFFF
EVERYTHING = [(0, LAST_CODE)]
_LAST_CASED = 0x1E943


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def complement(ranges: Ranges) -> Ranges:
    gaps = itertools.pairwise([(-1, -1), *ranges, (LAST_CODE + 1, LAST_CODE + 1)])
    return [(a[1] + 1, b[0] - 1) for a, b in gaps if a[1] + 1 < b[0]]


def of(characters: str) -> Ranges:
    return union((ord(character), ord(character)) for character in characters)


_ALPHANUMERIC = string.ascii_letters + string.digits
PERL = {"d": string.digits, "s": "\t\n\f\r ", "w": _ALPHANUMERIC + "_"}
POSIX = {
    "alnum": _ALPHANUMERIC,
    "alpha": string.ascii_letters,
    "ascii": "".join(map(chr, range(128))),
    "blank": "\t ",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": _ALPHANUMERIC + string.punctuation,
    "lower": string.ascii_lowercase,
    "print": _ALPHANUMERIC + string.punctuation + " ",
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "word": PERL["w"],
    "xdigit": string.hexdigits,
}


@functools.cache
def categories() -> dict[str, Ranges]:
    """The general categories, by their names of one letter and of two."""
    found = collections.defaultdict(list, Any=EVERYTHING)
    first = 0
    for name, run in itertools.groupby(map(unicodedata.category, map(chr, range(LAST_CODE + 1)))):
        span = first, first + len(list(run)) - 1
        if name != "Cn":  # Unassigned.
            found[name].append(span)
            found[name[0]].append(span)
        first = span[1] + 1
    return {name: union(ranges) for name, ranges in found.items()}


@functools.cache
def script_table() -> dict[str, Any]:
    """The writing system of each code point, from `scripts/record_unicode_scripts.py`."""
    return json.loads(Path(__file__).with_name("scripts.json").read_text())


def script(name: str) -> Ranges | None:
    table = script_table()
    runs = zip(itertools.pairwise(table["changes"]), table["scripts"][1:], strict=False)
    number = table["names"].get(name)
    return [(first, end - 1) for (first, end), found in runs if found == number] or None


@functools.cache
def _case_groups() -> list[list[int]]:
    groups = collections.defaultdict(list)
    for code in range(_LAST_CASED + 1):
        character = chr(code)
        folded = next((f for f in (character.casefold(), character.lower()) if len(f) == 1), None)
        if folded not in (character, None):
            groups[folded].append(code)
    return [[ord(folded), *others] for folded, others in groups.items() if folded]


def in_any_case(ranges: Ranges) -> Ranges:
    added = [
        (code, code)
        for group in _case_groups()
        if any(first <= member <= last for member in group for first, last in ranges)
        for code in group
    ]
    return union([*ranges, *added])
