"""The names that converted code shares with the protocol."""

from types import CodeType

PROTOCOL = "headrace__"  # The free variable through which converted code finds the protocol.
RESULT = "result__"  # The variable that `return` assigns.
EMIT = "emit__"  # The keyword parameter that an inverted generator hands its items to.


def is_converted(code: CodeType) -> bool:
    return PROTOCOL in code.co_freevars
