"""What a function's bytecode reads from outside itself."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from types import CodeType

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
Chain = tuple[str, ...]  # `config.size` is ("config", "size").


def chains_read(code: CodeType) -> list[Chain]:
    """The names that it loads, with the attributes that follow. One that is only updated, as in
    `count += 1` or `seen[key] = True`, cannot change a result, and is left out."""
    return sorted(set(_chains(code)))


def _chains(code: CodeType) -> Iterator[Chain]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if not any(load in step.opname for load in _LOADS):
            continue
        *others, name = step.argval if isinstance(step.argval, tuple) else [step.argval]
        yield from ((other,) for other in others)  # Newer Pythons load two at once.
        chain, end = [name], place + 1
        while steps[end].opname in _ATTRIBUTES:
            chain.append(steps[end].argval)
            end += 1
        if not _is_only_updated(steps[end : end + 64]):
            yield tuple(chain)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _chains(constant)


def _is_only_updated(steps: Sequence[dis.Instruction]) -> bool:
    """Follows the value on top of the stack to the instruction that takes it."""
    depth = 1
    for step, following in zip(steps, steps[1:], strict=False):
        name, both = step.opname, (step.opname, following.opname)
        if depth == 1 and (name == "STORE_ATTR" or both == ("COPY", "LOAD_ATTR")):
            return True
        if depth == 2 and (name == "STORE_SUBSCR" or both == ("COPY", "COPY")):
            return True
        if depth == 2 and name == "BINARY_OP" and step.argrepr.endswith("="):
            return following.opname in ("STORE_DEREF", "STORE_GLOBAL")
        if step.opcode in dis.hasjrel or name.startswith(("STORE", "SWAP", "COPY")):
            return False
        depth += dis.stack_effect(step.opcode, step.arg)
        if depth <= 1:
            return False
    return False
