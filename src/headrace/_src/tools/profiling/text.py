"""A profile as tables for a terminal."""

from __future__ import annotations

from headrace._src.tools.profiling.summary import Row, Summary

COLUMNS = ("time", "waiting", "elements", "each")
_WIDEST_NAME = 48


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
        if seconds >= size or (seconds and unit == "ns"):
            return f"{seconds / size:.{0 if seconds >= 100 * size else 1}f} {unit}"
    return "-"


def figures(row: Row) -> tuple[str, ...]:
    """The values of COLUMNS."""
    elements = "" if row.elements is None else f"{row.elements:,}"
    each = duration(row.seconds / row.elements) if row.elements else ""
    return duration(row.seconds), duration(row.waiting), elements, each


def headline(summary: Summary) -> str:
    ran = f"Ran for {duration(summary.seconds)}" if summary.seconds else "Ran briefly"
    if not summary.compiling:
        return f"{ran}."
    return f"{ran}, not counting {duration(summary.compiling)} of tracing and compiling."


def printable(text: str) -> str:
    """A user's text cannot steer the terminal."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def _table(title: str, rows: list[Row], bottleneck: Row | None) -> list[str]:
    cells: list[tuple[str, ...]] = [(f"  {title}", "where", *COLUMNS)]
    for row in rows:
        name = printable(row.name)
        name = name if len(name) <= _WIDEST_NAME else f"{name[: _WIDEST_NAME - 3]}..."
        cells.append(
            (f"{'>' if row is bottleneck else ' '} {name}", printable(row.where), *figures(row))
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = (str.ljust, str.ljust, *[str.rjust] * len(COLUMNS))
    lines = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True))
        for line in cells
    )
    return ["", *map(str.rstrip, lines)] if rows else []


def as_text(summary: Summary) -> str:
    return "\n".join(
        [
            headline(summary),
            printable(summary.verdict),
            *_table("stage", summary.stages, summary.bottleneck),
            *_table("line", summary.slowest_lines, summary.bottleneck),
        ]
    )
