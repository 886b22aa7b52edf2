"""Finds and parses a project's scripts and notebooks."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SUFFIXES = (".py", ".ipynb")
_NOT_THE_PROJECTS = ("__pycache__", "site-packages", "node_modules")
_TIMERS = "time|timeit|prun|capture"  # The magics whose argument is Python.
_MAGIC = re.compile(
    rf"^(\s*)(?:%(?:{_TIMERS})\s+(?:-\w\s*\d*\s+)*(.+)|(?:[\w.]+\s*=\s*)?[%!?].*|.*\?)$"
)


class Piece(NamedTuple):
    """A script, or one cell of a notebook. `tree` is its syntax, or why there is none."""

    path: Path
    cell: int | None
    tree: ast.Module | Exception


def files_in(path: Path) -> Iterator[Path]:
    """Hidden folders and virtual environments are left out."""
    if not path.is_dir():
        yield path
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if _is_the_projects(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES))


def _is_the_projects(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / x) for x in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_PROJECTS or is_environment)


def pieces_of(path: Path) -> list[Piece]:
    try:
        content = path.read_bytes()
        if path.suffix != ".ipynb":
            return [Piece(path, None, _parsed(content))]
        return [Piece(path, number, _parsed_cell(text)) for number, text in _code_cells(content)]
    except (OSError, ValueError) as error:
        return [Piece(path, None, error)]


def _code_cells(content: bytes) -> list[tuple[int, str]]:
    try:
        cells = enumerate(json.loads(content)["cells"], 1)
        return [(n, "".join(cell["source"])) for n, cell in cells if cell["cell_type"] == "code"]
    except (LookupError, RecursionError, TypeError, ValueError):
        raise ValueError("it is not a notebook of format 4") from None


def _parsed(source: str | bytes) -> ast.Module | Exception:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (MemoryError, RecursionError, SyntaxError, ValueError) as error:
        return error


def _parsed_cell(text: str) -> ast.Module | Exception:
    """IPython's own lines are blanked one at a time, as a line of Python may start with `%` too."""
    if re.match(rf"\s*%%(?!(?:{_TIMERS}|writefile.*\.py)\b)", text):
        return ast.Module([], [])
    lines = text.split("\n")
    while isinstance(tree := _parsed("\n".join(lines)), SyntaxError):
        place = min(tree.lineno or 1, len(lines)) - 1
        magic = _MAGIC.match(lines[place])
        if not magic:
            break
        lines[place] = magic[1] + (magic[2] or "pass")
        while magic[0].endswith("\\") and not magic[2] and place + 1 < len(lines):
            place += 1
            is_continued, lines[place] = lines[place].endswith("\\"), ""
            if not is_continued:
                break
    return tree
