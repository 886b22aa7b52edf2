"""Runs the programs that `ops.text.patterns` makes of regular expressions.

It backtracks, but tries no choice twice at one place, so its time is linear in the text. A program
is a header, then instructions of three words: an opcode and two arguments.
"""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, inline, kernel, stack, view
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import (
    DONE,
    NO_MEMORY,
    Buffer,
    Strings,
    append,
    extend,
    put_piece,
)
from headrace._src.runtime.text.utf8 import read_character

# The header: how many choices there are, and for each byte whether a match may start with it.
CHOICES, FIRST_BYTES, ENTRY = 0, 1, 257
INSTRUCTION = 3
# CHARACTER(set): a set is 4 words of bits for ASCII, a count, and that many (first, last) pairs.
# CHOOSE(number, other) goes on, and failing that goes to `other`. JUMP(target). SAVE(slot).
# REQUIRE(condition). BYTE takes any byte.
CHARACTER, CHOOSE, JUMP, SAVE, REQUIRE, BYTE, ACCEPT = range(7)
TEXT_START, TEXT_END, LINE_START, LINE_END, WORD_EDGE, NOT_WORD_EDGE = range(6)
SLOTS = 20  # The two ends of the match, and of the nine groups that a rewrite can name.


class Matcher(Struct):
    program: Ptr[I32]
    data: Bytes
    length: int
    slots: Ptr[int]
    row_size: int  # Bytes of `tried` for each place.
    tried: Buffer  # A bit for each place and choice.
    pending: Buffer  # Pairs of an instruction and a place, or of `~slot` and its former value.
    output: Buffer


@inline
def _new_matcher(program: Ptr[I32]) -> Matcher:
    room: Ptr[int] = stack(int, 24 + SLOTS)
    fill_bytes(room, 0, 8 * 24)
    matcher = view(Matcher, room)
    matcher.tried, matcher.pending = view(Buffer, room + 8), view(Buffer, room + 12)
    matcher.output, matcher.slots = view(Buffer, room + 16), room + 24
    matcher.program, matcher.row_size = program, (program[CHOICES] + 7) >> 3
    return matcher


@kernel
def _finish(context: Context, matcher: Matcher) -> int:
    has_failed = 0
    for buffer in (matcher.tried, matcher.pending, matcher.output):
        blocks.release(context, buffer.block)
        has_failed |= buffer.has_failed
    return NO_MEMORY if has_failed else DONE


@inline
def _begin(context: Context, matcher: Matcher, string: Block) -> bool:
    matcher.data, matcher.length = payload(string), length_of(string)
    matcher.tried.used = matcher.output.used = 0
    if matcher.row_size:
        if not extend(context, matcher.tried, matcher.row_size * (matcher.length + 1)):
            return False
        fill_bytes(payload(matcher.tried.block), 0, matcher.tried.used)
    return True


@inline
def _contains(members: Ptr[I32], code: int) -> bool:
    if code < 128:
        return code >= 0 and bool(members[code >> 5] >> (code & 31) & 1)
    low, high = 0, members[4]
    while low < high:
        middle = (low + high) >> 1
        if members[6 + 2 * middle] < code:
            low = middle + 1
        else:
            high = middle
    return low < members[4] and members[5 + 2 * low] <= code


@inline
def _is_word(byte: int) -> bool:
    return ord("a") <= byte | 32 <= ord("z") or ord("0") <= byte <= ord("9") or byte == ord("_")


@kernel
def _holds(condition: int, data: Bytes, at: int, length: int) -> bool:
    before, after = data[at - 1] if at else -1, data[at] if at < length else -1
    if condition >= WORD_EDGE:
        return (_is_word(before) != _is_word(after)) == (condition == WORD_EDGE)
    beside = before if condition in (TEXT_START, LINE_START) else after
    return beside < 0 or (condition >= LINE_START and beside == ord("\n"))


@inline
def _push(context: Context, pending: Buffer, first: int, second: int) -> bool:
    pair = view(Ptr[int], extend(context, pending, 16))
    if pair:
        pair[0], pair[1] = first, second
    return bool(pair)


@kernel
def _match_at(context: Context, matcher: Matcher, at: int) -> int:
    """The end of the preferred match that starts at `at`, or -1."""
    program, data, length = matcher.program, matcher.data, matcher.length
    pending, slots, step = matcher.pending, matcher.slots, ENTRY
    pending.used = 0
    while True:
        opcode, argument, goes_on = program[step], program[step + 1], True
        step += INSTRUCTION
        if opcode == CHARACTER:
            read = read_character(data, at, length) if at < length else -1
            goes_on = _contains(program + argument, read >> 3)
            at += read & 7
        elif opcode == CHOOSE:
            tried = payload(matcher.tried.block) + (at * matcher.row_size + (argument >> 3))
            goes_on = not tried[0] & 1 << (argument & 7)
            tried[0] |= 1 << (argument & 7)
            if goes_on and not _push(context, pending, program[step - 1], at):
                return -1
        elif opcode == ACCEPT:
            return at
        elif opcode == JUMP:
            step = argument
        elif opcode == SAVE:
            if not _push(context, pending, ~argument, slots[argument]):
                return -1
            slots[argument] = at
        elif opcode == REQUIRE:
            goes_on = _holds(argument, data, at, length)
        else:
            goes_on, at = at < length, at + 1
        while not goes_on:
            if not pending.used:
                return -1
            pending.used -= 16
            pair = view(Ptr[int], payload(pending.block) + pending.used)
            step, at, goes_on = pair[0], pair[1], pair[0] >= 0
            if not goes_on:
                slots[~step] = at


@kernel
def match_start(
    context: Context, out: Ptr[bool], strings: Strings, count: int, program: Ptr[I32], size: int
) -> int:
    """Whether each string starts with a match."""
    matcher = _new_matcher(program)
    for i in range(count):
        out[i] = _begin(context, matcher, strings[i]) and _match_at(context, matcher, 0) >= 0
    return _finish(context, matcher)


@inline
def _rewrite(context: Context, matcher: Matcher, rewrite: Block) -> None:
    """Appends `rewrite`, in which a backslash goes before a group's digit or a backslash."""
    text, at, slots = payload(rewrite), 0, matcher.slots
    while at < length_of(rewrite):
        is_escape = text[at] == ord("\\") and at + 1 < rewrite.length
        at += is_escape
        if is_escape and ord("0") <= text[at] <= ord("9"):
            ends = slots + 2 * (text[at] - ord("0"))
            append(context, matcher.output, matcher.data + ends[0], max(ends[1] - ends[0], 0))
        else:
            append(context, matcher.output, text + at, 1)
        at += 1


@inline
def _replace_in(context: Context, matcher: Matcher, rewrite: Block, everywhere: bool) -> bool:
    """Writes the new string to the output, if there is any match."""
    data, length, may_start = matcher.data, matcher.length, matcher.program + FIRST_BYTES
    at, last_end = 0, -1
    while at <= length:
        while at < length and not may_start[data[at]]:
            at += 1
        fill_bytes(matcher.slots, 0, 8 * SLOTS)
        end = _match_at(context, matcher, at)
        if end >= 0 and matcher.row_size:
            # Choices that failed will fail again, but those tried here have not all failed.
            fill_bytes(payload(matcher.tried.block) + end * matcher.row_size, 0, matcher.row_size)
        if end > last_end:  # An empty match may not touch the match before it.
            copied = max(last_end, 0)
            append(context, matcher.output, data + copied, at - copied)
            matcher.slots[0], matcher.slots[1], last_end = at, end, end
            _rewrite(context, matcher, rewrite)
            if not everywhere:
                break
        at = end if end > at else at + (read_character(data, at, length) & 7 if at < length else 1)
    if last_end >= 0:
        append(context, matcher.output, data + last_end, length - last_end)
    return last_end >= 0


@kernel
def replace_matches(
    context: Context,
    out: Strings,
    strings: Strings,
    count: int,
    program: Ptr[I32],
    size: int,
    rewrite: Block,
    everywhere: bool,
) -> int:
    matcher = _new_matcher(program)
    output = matcher.output
    for i in range(count):
        if not _begin(context, matcher, strings[i]):
            break
        if not _replace_in(context, matcher, rewrite, everywhere):
            put_piece(context, out + i, strings[i], 0, matcher.length)
            continue
        out[i] = blocks.new_string(context, payload(output.block), output.used)
        output.has_failed |= not out[i]
    return _finish(context, matcher)
