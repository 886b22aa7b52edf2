"""FarmHash of rows of bytes. It is called as `prims.filling` describes."""

from __future__ import annotations

from headrace._src.kernel.subset import kernel
from headrace._src.kernel.types import U64, Bytes, Ptr
from headrace._src.runtime.text.hashing import fingerprint


@kernel
def fingerprint_rows(out: Ptr[U64], data: Bytes, rows: int, length: int) -> None:
    for row in range(rows):
        out[row] = fingerprint(data + row * length, length)
