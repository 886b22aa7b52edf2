"""What the parts of the JPEG decoder share: a frame, and its components (ITU-T T.81)."""

from __future__ import annotations

from headrace._src.kernel.types import I16, I32, U16, Bytes, Ptr, Struct

SIDE, BLOCK = 8, 64  # Samples.
SLACK = 1024  # Bytes after a scan that a damaged block may read.


def _zigzag() -> bytes:
    """Where in its block each coefficient of a scan goes."""
    cells = [(row, column) for row in range(SIDE) for column in range(SIDE)]
    cells.sort(key=lambda cell: (sum(cell), cell[0] if sum(cell) % 2 else cell[1]))
    return bytes(SIDE * row + column for row, column in cells)


ZIGZAG = _zigzag()


class Component(Struct):
    name: int
    across: int  # Blocks in a unit.
    down: int
    quantiser: int
    width: int  # Samples.
    height: int
    stride: int  # Of `samples`, which are whole units.
    samples: Bytes
    coefficients: Ptr[I16]  # Of every block, in a progressive frame.
    factors: Ptr[I32]  # What they are multiplied by, as of the component's first scan.
    missing: Bytes  # For each coefficient, how many low bits are still to come.
    is_wanted: int
    # The rest is of the present scan.
    dc_code: Ptr[U16]
    ac_code: Ptr[U16]
    prediction: int


class Frame(Struct):
    width: int
    height: int
    count: int
    components: Component
    across: int  # The most blocks that any component has in a unit.
    down: int
    is_progressive: int
    is_accurate: int  # Which inverse transform it takes.
