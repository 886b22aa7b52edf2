"""Turns a regular expression into a program for `runtime.text.matching`, which takes it as data."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ops.text.character_sets import Ranges
from headrace._src.ops.text.syntax import Node, parse
from headrace._src.runtime.text import matching
from headrace._src.runtime.text.matching import ACCEPT, BYTE, CHARACTER, CHOOSE, JUMP, REQUIRE, SAVE

_LONGEST_PROGRAM = 300_000


class Pattern(NamedTuple):
    program: np.ndarray
    groups: int


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: bytes, to_the_end: bool) -> Pattern:
    """With `to_the_end`, only a match that ends with the text counts."""
    try:
        tree, groups = parse(pattern.decode())
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"Invalid pattern: {pattern!r}, error: invalid UTF-8") from None
    assembler = _Assembler(saves_groups=not to_the_end)
    assembler.add(tree)
    if to_the_end:
        assembler.emit(REQUIRE, matching.TEXT_END)
    return Pattern(assembler.finish(tree), groups)


def _may_be_empty(node: Node) -> bool:
    if node.kind in ("set", "byte"):
        return False
    if node.kind == "repeat" and node.facts[0] == 0:
        return True
    return (any if node.kind == "choice" else all)(map(_may_be_empty, node.children))


def _first_bytes(node: Node) -> set[int]:
    """At least the bytes that can start a match that is not empty."""
    if node.kind == "byte":
        return set(range(256))
    if node.kind == "set":
        spans = (
            range(min(first, 128), 256 if last > 127 else last + 1) for first, last in node.facts
        )
        return set().union(*spans)
    found: set[int] = set()
    for child in node.children:
        found |= _first_bytes(child)
        if node.kind == "sequence" and not _may_be_empty(child):
            break
    return found


def _encoded(ranges: Ranges) -> list[int]:
    bits = sum(1 << code for first, last in ranges for code in range(first, min(last + 1, 128)))
    wide = [span for span in ranges if span[1] > 127]
    words = [bits >> shift & 0xFFFFFFFF for shift in range(0, 128, 32)]
    return [*words, len(wide), *(code for span in wide for code in span)]


class _Assembler:
    def __init__(self, saves_groups: bool) -> None:
        self.words = [0] * matching.ENTRY
        self.saves_groups = saves_groups
        # Each set, and the words that will hold its address.
        self.sets: dict[tuple[tuple[int, int], ...], list[int]] = {}

    @property
    def here(self) -> int:
        return len(self.words)

    def emit(self, opcode: int, argument: int = 0) -> int:
        """Returns the place of the argument."""
        if self.here > _LONGEST_PROGRAM:
            raise InvalidArgumentError(
                "Invalid pattern: it is too large once repeats are expanded."
            )
        self.words += [opcode, argument, 0]
        return self.here - 2

    def choose(self, prefers_next: bool = True) -> int:
        """A choice between the next instruction and another, whose address goes at the result."""
        place = self.emit(CHOOSE, self.words[matching.CHOICES]) + 1
        self.words[matching.CHOICES] += 1
        if prefers_next:
            return place
        self.words[place] = self.here + matching.INSTRUCTION
        return self.emit(JUMP)

    def land(self, *places: int) -> None:
        for place in places:
            self.words[place] = self.here

    def add(self, node: Node) -> None:
        if node.kind == "set":
            self.sets.setdefault(tuple(node.facts), []).append(self.emit(CHARACTER))
        elif node.kind == "byte":
            self.emit(BYTE)
        elif node.kind == "require":
            self.emit(REQUIRE, node.facts)
        elif node.kind == "choice":
            self.add_choice(node.children)
        elif node.kind == "repeat":
            self.add_repeat(node.children[0], *node.facts)
        elif node.kind == "group" and self.saves_groups and 2 * node.facts < matching.SLOTS:
            self.emit(SAVE, 2 * node.facts)
            self.add(node.children[0])
            self.emit(SAVE, 2 * node.facts + 1)
        else:
            for child in node.children:
                self.add(child)

    def add_choice(self, options: tuple[Node, ...]) -> None:
        exits = []
        for option in options[:-1]:
            otherwise = self.choose()
            self.add(option)
            exits.append(self.emit(JUMP))
            self.land(otherwise)
        self.add(options[-1])
        self.land(*exits)

    def add_repeat(self, body: Node, least: int, most: int | None, is_greedy: bool) -> None:
        exits, last = [], self.here
        for count in range(max(least, 1) if most is None else most):
            if count >= least:
                exits.append(self.choose(is_greedy))
            last = self.here
            self.add(body)
            if self.here == last:
                break  # An empty body, whose nested repeats could otherwise take very long.
        if most is None:
            self.words[self.choose(not is_greedy)] = last
        self.land(*exits)

    def finish(self, tree: Node) -> np.ndarray:
        self.emit(ACCEPT)
        for byte in range(256) if _may_be_empty(tree) else _first_bytes(tree):
            self.words[matching.FIRST_BYTES + byte] = 1
        for ranges, uses in self.sets.items():
            self.land(*uses)
            self.words += _encoded(list(ranges))
        return np.array(self.words, np.uint32).view(np.int32)
