"""Parses regular expressions in RE2's syntax."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ops.text import character_sets as sets
from headrace._src.ops.text.character_sets import Ranges
from headrace._src.runtime.text import matching

_MOST_REPEATS = 1000
_DEEPEST = 150
_COUNTED = re.compile(r"\{(0|[1-9][0-9]{0,8})(,(0|[1-9][0-9]{0,8})?)?\}")
_NAMED_GROUP = re.compile(r"\?P?<\w+>")
_FLAGS = re.compile(r"\?([imsU]*)(?:-([imsU]+))?([:)])")
_POSIX_CLASS = re.compile(r"\[:(\^?)(.*?):\]")
_UNICODE_CLASS = re.compile(r"\\([pP])(?:\{(\^?)(.*?)\}|(.))")
_PERL_CLASS = re.compile(r"\\([dswDSW])")
_CODE = re.compile(r"x\{([0-9a-fA-F]+)\}|x([0-9a-fA-F]{2})|(0[0-7]{0,2}|[1-7][0-7]{1,2})")
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_CONDITIONS = {
    "\\A": matching.TEXT_START,
    "\\z": matching.TEXT_END,
    "\\b": matching.WORD_EDGE,
    "\\B": matching.NOT_WORD_EDGE,
}


class Node(NamedTuple):
    """`kind` is one of these, with `facts` as shown:

    "set" (ranges), "byte", "require" (condition), "sequence", "choice", "group" (number),
    "repeat" (least, most or None, is_greedy).
    """

    kind: str
    facts: Any = None
    children: tuple[Node, ...] = ()


def parse(pattern: str) -> tuple[Node, int]:
    """A pattern's tree, and the number of its groups."""
    parser = _Parser(pattern)
    tree = parser.choice(0)
    if parser.at < len(pattern):
        raise parser.error("unexpected )")
    return tree, parser.groups


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0
        self.groups = 0
        self.flags: frozenset[str] = frozenset()

    def error(self, what: str) -> Exception:
        return InvalidArgumentError(f"Invalid pattern: {self.pattern}, error: {what}")

    def accept(self, text: str) -> bool:
        is_next = self.pattern.startswith(text, self.at)
        self.at += len(text) * is_next
        return is_next

    def match(self, expression: re.Pattern[str]) -> re.Match[str] | None:
        found = expression.match(self.pattern, self.at)
        self.at = found.end() if found else self.at
        return found

    def next_character(self, if_missing: str) -> str:
        if self.at == len(self.pattern):
            raise self.error(if_missing)
        self.at += 1
        return self.pattern[self.at - 1]

    def choice(self, depth: int) -> Node:
        if depth > _DEEPEST:
            raise self.error("groups nest too deeply")
        options = [self.sequence(depth)]
        while self.accept("|"):
            options.append(self.sequence(depth))
        return Node("choice", None, tuple(options))

    def sequence(self, depth: int) -> Node:
        items: list[Node] = []
        was_repeat = False
        while self.at < len(self.pattern) and self.pattern[self.at] not in "|)":
            counts = self.counts()
            if counts is None:
                items += self.atoms(depth)
            elif was_repeat or not items:
                raise self.error("a repetition operator has nothing to repeat")
            else:
                is_greedy = self.accept("?") == ("U" in self.flags)
                items[-1] = Node("repeat", (*counts, is_greedy), (items[-1],))
            was_repeat = counts is not None
        return Node("sequence", None, tuple(items))

    def counts(self) -> tuple[int, int | None] | None:
        for symbol, counts in (("*", (0, None)), ("+", (1, None)), ("?", (0, 1))):
            if self.accept(symbol):
                return counts
        found = self.match(_COUNTED)
        if not found:
            return None
        least = int(found[1])
        most = int(found[3] or least)
        if not least <= most <= _MOST_REPEATS:
            raise self.error(f"invalid repetition size: {found[0]}")
        return least, None if found[2] == "," else most

    def atoms(self, depth: int) -> list[Node]:
        if self.accept("("):
            return self.group(depth)
        if self.accept("\\Q"):
            quoted, end, _ = self.pattern[self.at :].partition("\\E")
            self.at += len(quoted + end)
            return [Node("set", self.cased(sets.of(character))) for character in quoted]
        by_line = "m" in self.flags
        conditions = {
            "^": matching.LINE_START if by_line else matching.TEXT_START,
            "$": matching.LINE_END if by_line else matching.TEXT_END,
            **_CONDITIONS,
        }
        for symbol, condition in conditions.items():
            if self.accept(symbol):
                return [Node("require", condition)]
        return [Node("byte") if self.accept("\\C") else Node("set", self.one_of())]

    def group(self, depth: int) -> list[Node]:
        outer_flags, number = self.flags, None
        if found := self.match(_FLAGS):
            self.flags = self.flags.union(found[1]).difference(found[2] or "")
            if found[3] == ")":
                return []
        elif self.match(_NAMED_GROUP) or not self.accept("?"):
            number = self.groups = self.groups + 1
        else:
            raise self.error("RE2 has no lookaround, and no other such `(?` operator")
        inside = self.choice(depth + 1)
        if not self.accept(")"):
            raise self.error("missing )")
        self.flags = outer_flags
        return [inside if number is None else Node("group", number, (inside,))]

    def cased(self, ranges: Ranges, is_negated: Any = False) -> Ranges:
        ranges = sets.in_any_case(ranges) if "i" in self.flags else ranges
        return sets.complement(ranges) if is_negated else ranges

    def one_of(self) -> Ranges:
        if self.accept("."):
            return sets.EVERYTHING if "s" in self.flags else sets.complement(sets.of("\n"))
        if self.accept("["):
            return self.bracketed()
        named = self.named_class()
        return self.cased(sets.of(self.literal())) if named is None else named

    def named_class(self) -> Ranges | None:
        if found := self.match(_PERL_CLASS):
            return self.cased(sets.of(sets.PERL[found[1].lower()]), found[1].isupper())
        if found := self.match(_UNICODE_CLASS):
            name = found[3] or found[4]
            ranges = (len(name) > 2 and sets.script(name)) or sets.categories().get(name)
            if ranges is None:
                raise self.error(f"{found[0]} is no general category and no script")
            return self.cased(ranges, (found[1] == "P") != bool(found[2]))
        return None

    def bracketed(self) -> Ranges:
        is_negated, start = self.accept("^"), self.at
        members: Ranges = []
        while self.at == start or not self.accept("]"):
            if found := self.match(_POSIX_CLASS):
                if found[2] not in sets.POSIX:
                    raise self.error(f"invalid character class: {found[0]}")
                members += self.cased(sets.of(sets.POSIX[found[2]]), found[1])
            elif (named := self.named_class()) is not None:
                members += named
            else:
                first = last = self.literal()
                if not self.pattern.startswith("-]", self.at) and self.accept("-"):
                    last = self.literal()
                if last < first:
                    raise self.error(f"invalid character class range: {first}-{last}")
                members += self.cased([(ord(first), ord(last))])
        return sets.complement(sets.union(members)) if is_negated else sets.union(members)

    def literal(self) -> str:
        if not self.accept("\\"):
            return self.next_character("missing ]")
        if found := self.match(_CODE):
            code = int(found[3], 8) if found[3] else int(found[1] or found[2], 16)
            if code > sets.LAST_CODE:
                raise self.error(f"invalid escape sequence: \\{found[0]}")
            return chr(code)
        escaped = self.next_character("trailing \\")
        if escaped not in _CONTROLS and (escaped.isalnum() or not escaped.isascii()):
            raise self.error(f"invalid escape sequence: \\{escaped}")
        return _CONTROLS.get(escaped, escaped)
