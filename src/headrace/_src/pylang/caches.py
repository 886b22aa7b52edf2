"""The caches of `functools`, which a staged block fills on every path.

A path that skips the block would compute the value later, so its inputs must stay as they are.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.core.sites import user_site
from headrace._src.pylang import mutation_log
from headrace._src.pylang.ledger import ledger
from headrace._src.pylang.snapshots import Snapshot


def note_read(key: Hashable, inputs: list[Any], is_first: bool) -> None:
    """Comes before a read of the cache that `key` names. `inputs` lead to all that it reads."""
    first_reads, notes = ledger().first_reads, mutation_log.innermost()
    if is_first:
        first_reads.pop(key, None)
        if notes is not None and notes.is_staged:
            first_reads[key] = Snapshot(inputs, only_named=True), user_site(), notes
    elif key in first_reads:
        before, site, block = first_reads[key]
        if block not in mutation_log.state.journals and before.has_named_changes(first_reads):
            ledger().tell(
                "This value is cached even if the staged block does not run, and its inputs have "
                "changed by its next use.",
                "Compute it before the block, or do not cache it.",
                site=site,
            )
