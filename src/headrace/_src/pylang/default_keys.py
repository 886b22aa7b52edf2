"""The keys that staged blocks give to a dict with a default, such as a `defaultdict`.

Every path then has such a key, with the default. A flag says whether an eager run would.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.control.notices import warn_unless
from headrace._src.pylang import mutation_log
from headrace._src.pylang.ledger import birth_of, ledger, note_birth
from headrace._src.pylang.places import Cell, Item, Place
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current


def _flags(mapping: Any) -> dict[Hashable, Place]:
    return ledger().default_keys.get(id(mapping), (None, {}))[1] if current.trace else {}


def will_have(mapping: dict[Any, Any], key: Hashable) -> None:
    """Comes before an access that leaves `key` in the dict."""
    notes, birth = mutation_log.innermost(), birth_of(mapping)
    if notes and notes.is_staged and (birth or 0) < notes.start:
        if Item(mapping, key).has_default and key not in mapping and key not in _flags(mapping):
            flag = Cell.holding(False, "A key").borrowed()
            note_birth(flag.owner, birth or -1)
            ledger().default_keys.setdefault(id(mapping), (mapping, {}))[1][key] = flag
    if (known := _flags(mapping).get(key)) is not None:
        mutation_log.settle(known, True)


def require_made(mapping: Any, *keys: Hashable) -> None:
    """For a use that depends on whether the dict has these keys, or by default any."""
    for key, flag in _flags(mapping).items():
        if (not keys or key in keys) and key in mapping and flag.get() is not True:
            warn_unless(
                convert(flag.get()),
                f"This dict has the key {key!r} from a staged block that did not run.",
                "Use a plain dict, with `get` or `setdefault`, or give it all its keys first.",
            )
