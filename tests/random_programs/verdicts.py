"""What a check of one program found."""

from typing import NamedTuple

AGREED = "agreed"
RAISED = "agreed, with errors"
REFUSED = "refused while tracing"
INVALID = "invalid eagerly"


class Verdict(NamedTuple):
    kind: str
    detail: str = ""

    @property
    def is_failure(self):
        return self.kind not in (AGREED, RAISED, REFUSED, INVALID)
