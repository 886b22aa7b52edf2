"""Checks a set of files, and prints what it finds."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from headrace._src.tools.checking.names import NameFinder, Scope
from headrace._src.tools.checking.sources import Piece, files_in, pieces_of

CLEAN, NAMES_MISSING, UNREADABLE = range(3)


class _Project:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.files = list(dict.fromkeys(file for path in paths for file in files_in(path)))
        self._listed = set(map(Path.resolve, self.files))
        self.problems: dict[Path, list[tuple[Piece, Exception]]] = {}
        self._readers: dict[Path, NameFinder] = {}

    def read(self, path: Path) -> NameFinder:
        """Each file once. One in a cycle of imports is seen as far as it has been read."""
        key = path.resolve()
        if key not in self._readers:
            root, package = _home_of(key)
            reader = NameFinder(package, functools.partial(self._exports_of, [root, key.parent]))
            self._readers[key] = reader
            self.problems[key] = _read_into(reader, pieces_of(path))
        return self._readers[key]

    def _exports_of(self, folders: list[Path], module: str) -> Scope | None:
        file = _file_of(folders, module)
        return None if file is None else self.read(file).globals

    def add_imports_of(self, path: Path) -> None:
        """What a script imports from its own project is checked with it."""
        folders = [_home_of(path.resolve())[0], path.resolve().parent]
        for module in self.read(path).imports:
            file = _file_of(folders, module)
            if file and file.resolve() not in self._listed:
                self._listed.add(file.resolve())
                self.files.append(Path(os.path.relpath(file)))


def _file_of(folders: list[Path], module: str) -> Path | None:
    for folder in folders:
        base = folder.joinpath(*module.split("."))
        for file in (base / "__init__.py", base.parent / f"{base.name}.py"):
            if module and file.is_file():
                return file
    return None


def _home_of(file: Path) -> tuple[Path, str]:
    """The folder that a file's imports start from, and the name of its package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root, ".".join(file.parent.relative_to(root).parts)


def _read_into(reader: NameFinder, pieces: list[Piece]) -> list[tuple[Piece, Exception]]:
    problems = [(piece, piece.tree) for piece in pieces if isinstance(piece.tree, Exception)]
    try:
        for reader.piece in pieces:
            if not isinstance(reader.piece.tree, Exception):
                reader.visit(reader.piece.tree)
        reader.read_bodies()
    except RecursionError:
        problems.append((reader.piece, ValueError("it is nested too deeply")))
    return problems


def _where(path: Path, piece: Piece, line: int | None) -> str:
    return ":".join(map(str, filter(None, [path, piece.cell and f"cell {piece.cell}", line])))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def check(paths: Sequence[str]) -> int:
    """Prints a line for each use of a missing name, and gives the exit status."""
    project = _Project([*map(Path, paths)])
    names, uses, unread = set(), 0, 0
    for path in project.files:
        project.add_imports_of(path)
        found = project.read(path).found
        unique = {(piece.cell or 0, line, missing): piece for piece, line, missing in found}
        for (_, line, missing), piece in sorted(unique.items(), key=lambda item: item[0]):
            print(f"{_where(path, piece, line)}: `{missing.path}` is missing. {missing.advice}")
            names.add(missing.path)
        uses += len(unique)
        for piece, error in project.problems[path.resolve()]:
            why = getattr(error, "msg", None) or getattr(error, "strerror", None) or error
            where = _where(path, piece, getattr(error, "lineno", None))
            print(f"{where}: not checked: {why}", file=sys.stderr)
            unread += 1
    verdict = f"Headrace lacks {_counted(len(names), 'name')}, with {_counted(uses, 'use')}"
    if not names:
        verdict = "no missing name was found"
    skipped = f" {unread} could not be read." if unread else ""
    print(f"In {_counted(len(project.files), 'file')}, {verdict}.{skipped}")
    return UNREADABLE if unread or not project.files else NAMES_MISSING if names else CLEAN
