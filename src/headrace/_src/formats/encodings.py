"""Text as people save it, turned into UTF-8 with line feeds."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from headrace._src.core.errors import InvalidArgumentError

RAW = "raw"  # The `encoding` that leaves bytes as they are.
HEAD = 1 << 16  # A file is judged by this many of its first bytes.
_UTF8 = "utf-8"
_MARKS = {"\ufeff".encode(name): name for name in (
    _UTF8, "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be",
)}  # fmt: skip
_ASCII = rb"[\t\n\r -~]"


def encoding_of(name: str | None) -> str:
    """An `encoding` argument in its usual spelling."""
    if name == RAW:
        return RAW
    try:
        "".encode(name or _UTF8)
    except LookupError:
        raise ValueError(f"Unknown text encoding {name!r}.") from None
    return codecs.lookup(name or _UTF8).name.removesuffix("-sig")


def _codec(head: bytes, stated: str) -> str:
    """A byte-order mark overrules what was stated. UTF-16 without one shows by its zeros."""
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name
    if stated not in (_UTF8, "utf-16"):
        return stated
    units = re.findall(b"..", head[:1024], re.DOTALL) if b"\0" in head[:1024] else []
    for name, pattern in (("utf-16-le", _ASCII + b"\0"), ("utf-16-be", b"\0" + _ASCII)):
        plain = sum(bool(re.match(pattern, unit)) for unit in units)
        is_likely = "\n".encode(name) in units and plain > len(units) // 2
        if b"\0\0" not in units and (is_likely or plain == len(units) > 1):
            return name
    return "utf-16-le" if stated == "utf-16" else stated


def _has_only_returns(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head.rstrip(b"\r")


def is_plain(head: bytes, encoding: str) -> bool:
    """Whether `normalized` would change nothing."""
    return encoding == RAW or (_codec(head, encoding) == _UTF8 and not _has_only_returns(head))


def _with_head(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """It waits for a pipe only while what has come may be the start of a byte-order mark."""
    remaining, head = iter(chunks), b""
    for chunk in remaining:
        head += chunk
        if not any(mark.startswith(head) for mark in _MARKS):
            break
    return head[:HEAD], itertools.chain([head], remaining)


def _transcoded(chunks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(codec)()
    for chunk in itertools.chain(chunks, [None]):
        try:
            yield decoder.decode(chunk or b"", chunk is None).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                yield error.object[: error.start].decode(codec, "ignore").encode()
            raise InvalidArgumentError(f"it is not valid {codec.upper()} text") from None


def normalized(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """A byte-order mark stays, as that of UTF-8. Old Mac line ends become line feeds."""
    head, chunks = _with_head(chunks)
    if (codec := _codec(head, encoding)) != _UTF8:
        head, chunks = _with_head(_transcoded(chunks, codec))
    has_only_returns = _has_only_returns(head)
    for chunk in chunks:
        yield chunk.replace(b"\r", b"\n") if has_only_returns else chunk
