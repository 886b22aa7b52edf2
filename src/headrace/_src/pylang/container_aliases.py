"""Keeps track of which Python objects are, eagerly, one and the same.

A list, dict or object that leaves a staged block, or that a tensor picks, is a copy. The copy and
all that it may stand for are *peers*. A change to one makes the others *stale*, and using a stale
object is reported. A *link* does better where it can: it repeats the change on the original, and
reads a stale copy again.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.control.unset_values import Perhaps
from headrace._src.core import trees
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import Site, user_site
from headrace._src.ir.nodes import Op, Value
from headrace._src.prims.cells import Write
from headrace._src.prims.control import While
from headrace._src.pylang.ledger import INERT, birth_of, ledger, note_birth, tick
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.wrappers import unwrapped

Change = Callable[[Any], Any]
Objects = dict[int, Any]  # By id.
Pairs = Sequence[tuple[Any, Any]]  # Each is an object and its copy.
DEEPEST = 6  # Up to this depth, an object is visited by every path that leads to it.
_DEEPEST_ONCE = 100


class Link(NamedTuple):
    """`apply(change)` makes a change to the object that `selector` picks, and `read` copies it."""

    copy: Any
    selector: Tensor
    apply: Callable[[Change], Any]
    read: Callable[[], Any] | None
    sources: Sequence[Any] = ()  # What it is on each path, which `apply` may not all get to.


class Aliases:
    def __init__(self) -> None:
        self.peers: dict[int, Objects] = {}
        self.owners: Objects = {}  # Of the objects that have peers, by their `__dict__`.
        self.links: dict[int, Link] = {}
        self.stale: dict[int, tuple[Any, Site]] = {}  # With the line that made it so.
        self.inherited: set[int] = set()  # Those that a trace around this one answers for.
        self.last_use: dict[int, tuple[int, Site | None]] = {}
        self.changes: list[tuple[int, Objects, Site, Objects, dict[int, set[int]]]] = []
        # Which objects were told apart, and may yet turn out to be one in a later iteration.
        self.identity_tests: list[tuple[int, Any, list[Any], Site]] = []
        self.group: Objects | None = None  # What the change now being made has reached.
        self.route: list[tuple[int, set[int]]] = []  # Each copy on its way, and all beyond that.
        self.missed: Objects = {}  # What it has reached on some paths, and should have on others.
        self.in_step: dict[int, set[int]] = {}  # For each copy on its way, those on the same path.
        # The rows of a staged list have no identity, so all that are of one class count as peers.
        self.stored: dict[type, Objects] = collections.defaultdict(dict)  # What was put in.
        self.fetched: dict[type, Objects] = collections.defaultdict(dict)  # What was read.
        self.shared: set[type] = set()  # The classes of rows that two lists may both hold.
        self.outdated: dict[type, Site] = {}  # Those of rows that have missed a change.

    def for_inner_trace(self) -> Aliases | None:
        """Only what is stale, which that trace must not use either."""
        if not (self.stale or self.outdated):
            return None
        inner = Aliases()
        inner.stale, inner.outdated = dict(self.stale), dict(self.outdated)
        inner.inherited = set(self.stale)
        return inner

    def peers_of(self, value: Any) -> Objects:
        key, kind = id(value), type(value)
        found = self.peers.get(key, {})
        if key in self.fetched.get(kind, ()):
            return found | self.fetched[kind] | self.stored[kind]
        return found | self.fetched[kind] if key in self.stored.get(kind, ()) else found

    def connect(self, value: Any, others: Objects) -> None:
        for key, other in others.items():
            if other is not value:
                self.peers.setdefault(id(value), {})[key] = other
                self.peers.setdefault(key, {})[id(value)] = value
        for record in filter(_is_record, (value, *others.values())):
            self.owners[id(getattr(record, "__dict__", record))] = record


def aliases() -> Aliases:
    book = ledger()
    if book.aliases is None:
        book.aliases = Aliases()
    return book.aliases


def _known() -> Aliases | None:
    trace = current.trace
    return None if trace is None or trace.python is None else trace.python.aliases


def identity(value: Any) -> Any:
    """The Python list that a staged list stands in for, or else the value itself."""
    return value._home if isinstance(value, StagedSequence) and value._home is not None else value


def _present(value: Any) -> Any:
    return value.value if type(value) is Perhaps else value


def _is_record(value: Any) -> bool:
    kind = type(value)
    return is_users_class(kind) and not issubclass(kind, tuple | trees.Composite | Operand)


def _is_mutable(value: Any) -> bool:
    kinds = (list, dict, StagedSequence)
    is_unhashable = type(value).__hash__ is None and not is_ours(type(value))
    return isinstance(value, kinds) or is_unhashable or _is_record(value)


def _parts(value: Any) -> dict[Any, Any]:
    """By key, place or name. Those that no program can change are left out."""
    items: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, list | tuple):
        items = () if INERT.issuperset(map(type, value)) else enumerate(value)
    elif isinstance(value, trees.MAPPINGS):
        items = value.items()
    elif _is_record(value) and not callable(value):
        level = trees.split(value)
        is_named = level is not None and not hasattr(value, "__tf_flatten__")
        items = zip(*level, strict=True) if is_named else getattr(value, "__dict__", {}).items()  # type: ignore[misc]
    return {key: part for key, part in items if type(part) not in INERT}


def _part(whole: Any, key: Any) -> Any:
    is_indexed = isinstance(whole, (list, tuple, StagedSequence, *trees.MAPPINGS))
    return whole[key] if is_indexed else getattr(whole, key)


def within(
    value: Any, path: tuple[Any, ...] = (), seen: Objects | None = None
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each mutable object and tensor in a value, with the keys that lead to it."""
    value = _present(value)
    if isinstance(value, Tensor) or _is_mutable(value):
        yield identity(value), path
    seen = {} if seen is None else seen
    if len(path) < (DEEPEST if id(value) in seen else _DEEPEST_ONCE):
        seen[id(value)] = value
        for key, part in _parts(value).items():
            yield from within(part, (*path, key), seen)
    elif id(value) not in seen and _parts(value) and current.trace is not None:
        ledger().tell(
            f"A tensor decides which object this is, and it nests over {_DEEPEST_ONCE} deep.",
            "Changes below that depth do not reach its other names. Use a flatter structure.",
        )


def pairs_of(source: Any, copy: Any, is_whole: bool = True, above: tuple[int, ...] = ()) -> Pairs:
    """The objects in `source` that have been copied. Unless it `is_whole`, only its parts count."""
    source, copy = (identity(_present(x)) for x in (source, copy))
    if source is copy or type(source) in INERT or isinstance(source, Tensor) or id(copy) in above:
        return []
    is_copied = _is_mutable(source) and (_is_mutable(copy) or isinstance(copy, Tensor))
    is_read = isinstance(unwrapped(source), Variable) and isinstance(copy, Tensor)
    found = [(source, copy)] if is_whole and (is_copied or is_read) else []
    copies = _parts(copy)
    for key, part in _parts(source).items() if copies else ():
        found += pairs_of(part, copies.get(key), True, (*above, id(copy)))
    return found


def crossed(
    paths: Sequence[Pairs],
    earlier: Pairs = (),
    were_stale: Collection[int] = (),
    watches: bool = False,
) -> None:
    """Notes the copies that one edge of a block has made, on each path that leads over it.

    `earlier` is one more path, which was taken when only the ids in `were_stale` were stale. If it
    `watches`, the copy of a Variable's value is stale once that Variable is assigned.
    """
    book = ledger()
    book.has_merged = True
    if not any([*paths, earlier]):
        return
    known, found, site = aliases(), [], user_site()
    for pairs in [*paths, earlier]:
        copies_of: dict[int, Objects] = collections.defaultdict(dict)
        for source, copy in pairs:
            copies_of[id(source)][id(copy)] = copy
        for source, copy in pairs:
            if isinstance(source, Operand):
                if watches:
                    _watch_variable(unwrapped(source), copy)
                continue
            if pairs is not earlier:  # Then a later iteration of a loop would copy it again.
                known.last_use[id(source)] = tick(), site
            same = {id(source): source} | known.peers.get(id(source), {})
            beside = {k: x for key in same if key in copies_of for k, x in copies_of[key].items()}
            found.append((copy, same | beside))
            if id(source) in known.stale and (pairs is not earlier or id(source) in were_stale):
                known.stale[id(copy)] = copy, known.stale[id(source)][1]
            for rows in (known.fetched, known.stored):
                if id(source) in rows.get(type(source), ()):
                    rows[type(copy)][id(copy)] = copy
            if isinstance(source, dict) and isinstance(copy, dict):
                if list(source) != list(copy) or id(source) in book.unordered:
                    book.unordered[id(copy)] = copy
    originals = {id(source) for pairs in [*paths, earlier] for source, _ in pairs}
    for copy, others in found:
        known.connect(copy, others)
        if id(copy) not in originals and birth_of(copy) is None:
            note_birth(copy)


def _watch_variable(variable: Variable, copy: Tensor) -> None:
    """`copy` has the value that a Variable had on one path, and is stale once that is assigned."""
    known, handle = aliases(), variable._handle._value
    known.peers.setdefault(id(copy), {})

    def watch(op: Op) -> None:
        if op.primitive is Write and _is_written(handle, op):
            known.stale.setdefault(id(copy), (copy, user_site()))

    current.trace.watchers.append(watch)  # type: ignore[union-attr]


def note_variables_read(row: Any) -> None:
    """A staged list holds the values of a row's Variables, and misses what they are assigned."""
    variables = [unwrapped(leaf) for leaf in trees.flatten(row, composites=False)[0]]
    variables = [x for x in variables if isinstance(x, Variable)]
    if variables and current.trace is not None:
        known, handles = aliases(), [x._handle._value for x in variables]
        # One that was itself read from a list may be any Variable.
        is_any = any(isinstance(handle, Value) and handle.op for handle in handles)

        function, region = current.trace.function, current.trace.region

        def assigns(op: Op) -> bool:
            return op.primitive is Write and (is_any or any(_is_written(x, op) for x in handles))

        def watch(op: Op) -> None:
            if assigns(op):
                known.outdated.setdefault(Tensor, user_site())

        def check_loops() -> None:
            """An assignment that comes earlier in a loop's body also comes later."""
            for loop in (op for op in function.walk() if op.primitive is While):
                ops = list(loop.attrs["body"].walk())
                if any(region in op.regions for op in (loop, *ops)):
                    for op in filter(assigns, ops):
                        _report(op.site, op.site)

        current.trace.watchers.append(watch)
        ledger().at_end.append(check_loops)


def _is_written(handle: Any, write: Op) -> bool:
    return handle is write.operands[0] or handle is write.operands[0].concrete


def close_loop(start: int, pairs: Pairs) -> None:
    """Takes account of later iterations. `pairs` are what a body leaves, and its parameters."""
    known = _known()
    if known is None:
        return

    def is_outer(value: Any) -> bool:
        return (birth_of(value) or 0) < start

    pairs = [pair for pair in pairs if not isinstance(pair[0], Operand)]
    parameters = {id(copy): copy for _, copy in pairs}
    sames = [{id(final): final} | known.peers.get(id(final), {}) for final, _ in pairs]
    for _ in parameters:  # An object may take this many iterations to get to a parameter.
        for same, (_, copy) in zip(sames, pairs, strict=True):
            through = (known.peers.get(key, {}) for key in same if key in parameters)
            reached = itertools.chain(same.items(), *(list(x.items()) for x in through))
            known.connect(copy, {key: x for key, x in reached if is_outer(x)})
        if parameters.keys().isdisjoint(itertools.chain(*sames)):
            break
    for (same, (_, a)), (final, b) in itertools.product(zip(sames, pairs, strict=True), pairs):
        if id(final) in same:
            known.connect(a, {id(b): b})
    for moment, value, others, site in reversed(known.identity_tests):
        if moment < start:
            break
        if not known.peers_of(value).keys().isdisjoint(map(id, others)):
            report_identity(site)
    for moment, group, site, missed, in_step in reversed(known.changes):
        if moment < start:
            break
        lasting = [x for key, x in group.items() if key in parameters or is_outer(x)]
        peers = {key: y for x in lasting for key, y in known.peers.get(id(x), {}).items()}
        for key in in_step.keys() & map(id, lasting):  # Some of its peers are known only now.
            missed = missed | {
                k: x for k, x in known.peers.get(key, {}).items() if k not in in_step[key]
            }
        for key, value in group.items():
            if key in known.fetched.get(type(value), ()):
                peers |= known.stored[type(value)]
            elif key in known.stored.get(type(value), ()) and is_outer(value):
                known.outdated.setdefault(type(value), site)
        for key, peer in peers.items():
            if (key not in group or key in missed) and (key in parameters or is_outer(peer)):
                known.stale.setdefault(key, (peer, site))
                used, where = known.last_use.get(key, (0, None))
                if used > start and not _can_be_read(peer):
                    _report(site, where)


def checkpoint() -> Callable[[], None]:
    """Gives a function that takes back what a trace of a loop's body has made stale.

    A copy that can be read again stays stale, so that the next trace reads it in every iteration.
    """
    known = aliases()
    before = dict(known.stale)

    def restore() -> None:
        known.stale = before | {k: x for k, x in known.stale.items() if _can_be_read(x[0])}

    return restore


def link(
    copy: Any,
    sources: Sequence[Any],
    selector: Tensor,
    apply: Callable[[Change], Any],
    read: Callable[[], Any] | None = None,
    pairs: Pairs = (),
) -> Any:
    """Notes that `copy`, and each container in it, stands for part of one of `sources`."""
    if current.trace is None or isinstance(copy, Tensor):
        return copy
    # A part stands for what its path led to at this moment, whatever is put there later.
    picked = {(id(source), path): x for source in sources for x, path in within(source)}
    originals = set(map(id, picked.values()))

    def part_of(whole: Any, path: tuple[Any, ...]) -> Any:
        found = picked.get((id(whole), path)) if path else whole
        return functools.reduce(_part, path, whole) if found is None else found

    def apply_at(path: tuple[Any, ...], change: Change) -> None:
        apply(lambda whole: change(part_of(whole, path)))

    def is_in_place(source: Any, path: tuple[Any, ...]) -> bool:
        now = functools.reduce(lambda whole, key: _parts(_present(whole)).get(key), path, source)
        return identity(_present(now)) is picked.get((id(source), path), now)

    def read_at(path: tuple[Any, ...]) -> Any:
        if path and not all(is_in_place(source, path) for source in sources):
            return None
        whole = read()  # type: ignore[misc]
        return None if whole is None else functools.reduce(_part, path, whole)

    for part, path in within(copy):
        if id(part) not in originals and not isinstance(part, Tensor):
            reader = read and functools.partial(read_at, path)
            own = [source for source, made in pairs if made is part]
            found = Link(part, selector, functools.partial(apply_at, path), reader, own)
            aliases().links[id(part)] = found
    return copy


def link_of(value: Any) -> Link | None:
    known = _known()
    found = known.links.get(id(identity(value))) if known else None
    selector = found and found.selector._value
    return None if isinstance(selector, Value) and not current.trace.can_see(selector) else found  # type: ignore[union-attr]


def _can_be_read(value: Any) -> bool:
    found = link_of(value)
    return found is not None and found.read is not None


def note_rows(item: Any, is_stored: bool, is_moved: bool = False) -> None:
    """Notes what is put in a staged list, or read from one. A list's own items are `is_moved`."""
    if current.trace is not None and type(item) not in INERT:
        known = aliases()
        for part, _ in within(item):
            key, kind = id(part), type(part)
            if is_stored and not is_moved and _is_row(known, part):
                known.shared.add(kind)
            if is_stored and key in known.stale:
                known.outdated.setdefault(kind, known.stale[key][1])
            (known.stored if is_stored else known.fetched)[kind][key] = part
            if is_stored:  # The row may be any object that this one stands for.
                peers = known.peers.get(key, {}).items()
                known.stored[kind].update((k, x) for k, x in peers if type(x) is kind)
            else:
                note_birth(part)


def note_repeats(items: Sequence[Any]) -> None:
    """Notes the objects that are in more than one row of a list that is being staged."""
    seen: set[int] = set()
    for item in () if current.trace is None or INERT.issuperset(map(type, items)) else items:
        for part, _ in within(item):
            if id(part) in seen:
                aliases().shared.add(type(part))
            seen.add(id(part))


def detach(item: Any) -> None:
    """Notes that a row has been taken out of its list."""
    known = _known()
    for part, _ in within(item) if known else ():
        assert known is not None
        if (
            type(part) not in known.shared
            and known.fetched[type(part)].pop(id(part), None) is not None
        ):
            known.links.pop(id(part), None)
            if not isinstance(part, Tensor):
                known.connect(part, known.stored[type(part)])


def changed(owner: Any) -> None:
    """To be called for each change that the program makes to an object."""
    known = _known()
    if known is not None:
        with _as_one_change(known) as group:
            owner = known.owners.get(id(owner), owner)
            group[id(owner)] = owner


@contextlib.contextmanager
def _as_one_change(known: Aliases) -> Iterator[Objects]:
    """What is changed within is kept in step, and all its other peers become stale."""
    if known.group is not None:
        yield known.group
        return
    group = known.group = {}
    known.missed, known.in_step = {}, {}
    try:
        yield group
    finally:
        known.group = None
    if not group:
        return
    site = user_site()
    for key, peer in known.missed.items():
        known.stale.setdefault(key, (peer, site))
    known.changes.append((tick(), group, site, known.missed, known.in_step))
    has_reached_a_list = any(_is_staged_list(x) and not _is_row(known, x) for x in group.values())
    for value in group.values():
        for key, peer in known.peers_of(value).items():
            if key not in group:
                known.stale.setdefault(key, (peer, site))
        if _is_row(known, value) and (type(value) in known.shared or not has_reached_a_list):
            known.outdated.setdefault(type(value), site)


def _is_row(known: Aliases, value: Any) -> bool:
    return any(id(value) in rows.get(type(value), ()) for rows in (known.stored, known.fetched))


def _is_staged_list(value: Any) -> bool:
    last = value[-1] if type(value) is list and value else value
    return isinstance(last, StagedSequence) and identity(last) is value


def change(owner: Any, make: Change) -> Any:
    """`make(owner)`. If that changes it, the same is done to the object that it stands for."""
    known, found = _known(), link_of(owner)
    if known is None or (found is None and not known.route):
        return make(owner)
    with _as_one_change(known) as group:
        result = make(owner)
        if (key := id(identity(owner))) in group:
            _pass_on(known, key, found, make)
    return result


def _pass_on(known: Aliases, key: int, found: Link | None, make: Change) -> None:
    """A peer is in step on this path only if the change came through it, or goes on to it."""
    for _, beyond in known.route:
        beyond.add(key)
    known.route.append((key, reached := set[int]()))
    try:
        if found is not None:
            found.apply(lambda original: change(original, make))
        behind = {each for each, _ in known.route}
    finally:
        known.route.pop()
    known.in_step[key] = known.in_step.get(key, reached | behind) & (reached | behind)
    missed = {k: x for k, x in known.peers.get(key, {}).items() if k not in reached}
    for source in found.sources if found else ():
        if id(source) not in reached:
            missed |= known.peers.get(id(source), {})
    known.missed |= {k: x for k, x in missed.items() if k not in behind}


def used(known: Aliases, value: Any) -> Any:
    """What the program gets when it uses `value`: a fresh copy, if that one is stale."""
    key = id(identity(value))
    if known.outdated and isinstance(value, StagedSequence) and known.group is None:
        for kind in known.outdated.keys() & value._row_classes():
            _report(known.outdated[kind])
    if key in known.stale and known.group is None:
        found = link_of(value)
        if found is not None and found.read is not None and (fresh := found.read()) is not None:
            if id(identity(fresh)) in known.stale:  # What it was read from is stale too.
                _report(known.stale[id(identity(fresh))][1])
            return fresh
        _report(known.stale[key][1])
    if not isinstance(value, Operand):
        known.last_use[key] = tick(), user_site() if key in known.peers else None
    return value


def require_fresh(value: Any) -> None:
    """For a use that cannot be given another object."""
    known = _known()
    if known is not None:
        if isinstance(value, StagedSequence):
            used(known, value)
        if id(identity(value)) in known.stale:
            _report(known.stale[id(identity(value))][1])


def may_be_same(a: Any, b: Any) -> bool:
    known, a, b = _known(), identity(a), identity(b)
    if known is None or isinstance(a, Operand):
        return False
    if type(a) not in INERT and type(b) not in INERT:
        known.identity_tests.append((tick(), a, [b], user_site()))
    return id(b) in known.peers_of(a)


def require_own_identity(value: Any, among: Iterable[Any] | None = None) -> None:
    """For a use that depends on which object this is, or on whether it is one of some others."""
    known, value = _known(), identity(value)
    peers = known.peers_of(value) if known and not isinstance(value, Operand) else {}
    others = None if among is None or not peers else list(map(identity, among))
    if peers and (others is None or any(id(x) in peers for x in others)):
        report_identity()
    elif known and others:
        known.identity_tests.append((tick(), value, others, user_site()))


def is_picked(value: Any) -> bool:
    """Whether it is a Variable that came out of a branch or loop."""
    handle = value._original()._handle._value if isinstance(value, Variable) else None
    return isinstance(handle, Value) and bool(handle.op and handle.op.regions)


def report_identity(site: Site | None = None) -> None:
    ledger().tell(
        "Which object this is depends on a tensor, and compiled code takes it for a new one.",
        "Test the condition that picked the object instead.",
        site=site,
    )


def report_stale(is_seen_later: Callable[[Any], bool]) -> None:
    """At the end of a trace, reports the stale objects that its caller has."""
    known = _known()
    for value, site in list(known.stale.values()) if known else ():
        if id(value) not in aliases().inherited and is_seen_later(value):
            _report(site, site)


def _report(change_site: Site, use_site: Site | None = None) -> None:
    use_site = use_site or user_site()
    is_elsewhere = use_site[:2] != change_site[:2]
    ledger().tell(
        "An object that has another name, depending on a tensor, is changed here:",
        *(["The other name does not see that change here:", use_site.quote()] * is_elsewhere),
        "Change the object by its own name in each branch, or change a copy of it.",
        site=change_site,
    )
