"""What a check of one program found."""

from typing import NamedTuple

AGREED = "agreed"
RAISED = "agreed, with errors"
REFUSED = "refused while tracing"
INVALID = "invalid eagerly"
TOLD = "refused or warned of"
TOLD_NEEDLESSLY = "agreed, with a warning"


class Verdict(NamedTuple):
    kind: str
    detail: str = ""

    @property
    def is_failure(self):
        return self.kind not in (AGREED, RAISED, REFUSED, INVALID, TOLD, TOLD_NEEDLESSLY)
