"""The functions that converted code calls. `rewriting/` makes the code that calls them.

Each does what Python would, unless a tensor or a dataset in a trace makes it stage the construct.
Blocks are functions that share the user's variables; `live` names those that must be carried.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.control import branches, deferred_errors, handlers
from headrace._src.control.unset_values import NOTHING, Perhaps
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.pylang import builtin_calls, iteration, mutation_log, stale_reads, stand_ins
from headrace._src.pylang.callees import callee as call
from headrace._src.pylang.callees import iterated
from headrace._src.pylang.comprehensions import Clause as clause
from headrace._src.pylang.comprehensions import collect, to_list, unpacked
from headrace._src.pylang.context_managers import entered
from headrace._src.pylang.dynamic_shapes import dimension, given_back, passed_on
from headrace._src.pylang.item_access import attributes, items, load, peek, properties
from headrace._src.pylang.iteration import Exits, unstaged
from headrace._src.pylang.ledger import ledger, made
from headrace._src.pylang.mutation_log import Scope
from headrace._src.pylang.operators import COMPARISONS, binary, not_
from headrace._src.pylang.places import Cell, Item, Place
from headrace._src.pylang.snapshots import Snapshot
from headrace._src.pylang.unconverted_calls import discarded, note_iterators
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

__all__ = [
    "NOTHING", "and_", "assert_", "attributes", "binary", "call", "choose", "clause", "collect",
    "compare", "decided", "defining", "dimension", "discarded", "entered", "exception", "for_",
    "given_back", "if_", "items", "iterated", "key", "load", "made", "not_", "or_",
    "passed_on", "peek", "properties", "rebinding", "reraise", "shown", "store", "subject",
    "to_list", "truth", "try_", "unless", "unpacked", "unstaged", "unzip", "while_", "whole",
]  # fmt: skip

Block = Callable[[], Any]
Names = Sequence[str]

truth = branches.truth
choose = branches.choose
unzip = builtin_calls.unzip
key, shown, subject = stand_ins.key, stand_ins.shown, stand_ins.subject


def decided(test: Any) -> bool:
    """The test of a statement that must stay Python's."""
    test = branches.decide(test)
    if isinstance(test, Tensor):
        raise StagingError(
            explained(
                "This statement depends on a tensor, and cannot be staged where it stands.",
                "Python must run it itself, as it holds `yield`, `locals()` or `eval`, or its",
                "function jumps out of a `finally`. Move the test on the tensor into a helper,",
                "or, for a generator, loop over its call directly: `for x in generator(...)`.",
            )
        )
    return test


def if_(test: Any, then: Block | None, otherwise: Block | None, live: Names) -> None:
    test = branches.decide(test)
    if isinstance(test, Tensor):
        branches.branch(test, then, otherwise, Scope([then, otherwise], live))
    elif block := (then if test else otherwise):
        block()


def unless(flags: Sequence[Any], names: Names, block: Block, live: Names) -> None:
    """Runs what follows a `break`, `continue` or `return`, if none of them has been taken."""
    if all(flag is False for flag in flags):
        block()
        return
    scope = Scope([block], live)

    going = Exits([Cell.holding(flag) for flag in flags]).going()
    branches.branch(going, Exits(scope.named(names)).clearing(block), None, scope)


def _loop_parts(scope: Scope, read: Names, stops: Names) -> tuple[Scope, Exits, list[Place]]:
    unread = [place for place in scope.live if place not in scope.named(read)]
    return scope, Exits(scope.named(stops)), unread


def while_(test: Block | None, body: Block, live: Names, read: Names, stops: Names) -> None:
    """`read` are the live names that the loop may use before it assigns them."""
    iteration.repeat_while(test, body, *_loop_parts(Scope([body, test], live), read, stops))


def for_(source: Any, body: Callable[[Any], Any], live: Names, read: Names, stops: Names) -> None:
    iteration.for_each(source, body, *_loop_parts(Scope([body], live), read, stops))


def try_(
    body: Block,
    clauses: Sequence[handlers.Handler],
    orelse: Block | None,
    final: Block | None,
    live: Names,
) -> None:
    scope = Scope([body, orelse, *(block for _, block in clauses)], live)
    handlers.run_try(body, clauses, orelse, final, scope)


def defining(reader: Block) -> None:
    """Comes before a class statement, which is not converted. `reader` mentions what it does."""
    if (notes := mutation_log.innermost()) is not None:
        notes.watch(Snapshot([reader]))


def reraise(error: BaseException) -> None:
    raise error


def exception(thunk: Block) -> Any:
    """The operand of `raise`. The thunk is not converted, as it may run again at run time."""
    notes = mutation_log.innermost()
    if notes is None or not notes.is_staged:
        return deferred_errors.with_loaded_values(thunk, load)()
    return _deferred(thunk)


def _deferred(thunk: Block, *wrap: Any) -> Any:
    """An exception for the compiled function to raise. Making it must change nothing."""
    changes: list[Any] = []

    def watched(make: Block) -> Any:
        snapshot = Snapshot([make])
        result = make()
        changes.extend(snapshot.changes())
        return result

    thunk = deferred_errors.with_loaded_values(thunk, load)
    error = deferred_errors.with_run_time_values(thunk, watched, *wrap)
    if changes:
        ledger().tell(
            "Making this exception changes a Python object, which compiled code does not follow.",
            "Make the change in a statement of its own, before this one.",
        )
    return error


def assert_(test: Any, message: Block | None = None) -> None:
    test = branches.decide(test)
    if test is True:
        return
    notes = mutation_log.innermost()
    if message is None:
        error = AssertionError()
    elif test is False and not (notes and notes.is_staged):
        error = AssertionError(deferred_errors.with_loaded_values(message, load)())
    else:
        error = _deferred(message, AssertionError)
    if test is False:
        raise error
    deferred_errors.stage(error, unless=test)


def and_(left: Any, right: Block) -> Any:
    return choose(left, right, lambda: left)


def or_(left: Any, right: Block) -> Any:
    return choose(left, lambda: left.value if isinstance(left, Perhaps) else left, right)


def whole(value: Any) -> Any:
    """What `*` or `**` unpacks."""
    if current.trace is not None:
        passed_on(value)
        stand_ins.require_keys(value, in_order=False)
        note_iterators([value])
    return value


def compare(left: Any, comparison: str, right: Any, *rest: Any) -> Any:
    """A chain of comparisons. `rest` alternates their names with thunks for their right sides."""
    result = COMPARISONS[comparison](left, right)
    if not rest:
        return result
    return and_(result, lambda: compare(right, rest[0], rest[1](), *rest[2:]))


def _place_of(reader: Any) -> Place:
    """Where the one variable that a lambda reads is stored."""
    if reader.__closure__:
        return Cell(reader.__closure__[0], reader.__code__.co_freevars[0], is_shared=True)
    return Item(reader.__globals__, reader.__code__.co_names[0])


def rebinding(reader: Block, is_read: bool) -> None:
    """Comes before an assignment to a global or nonlocal name, which the statement may read."""
    if current.trace is not None:
        place = _place_of(reader)
        if is_read:
            stale_reads.note_variable(place)
        mutation_log.will_change(place)


def store(reader: Block, value: Any) -> Any:
    """`name := value`."""
    mutation_log.settle(_place_of(reader), value)
    return value
