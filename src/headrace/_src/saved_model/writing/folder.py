"""Puts a model's files in a folder, so that it is never a mixture of two models."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Mapping

import numpy as np

from headrace._src.formats import bundle, files, gfile
from headrace._src.saved_model import layout

_GRAPH = layout.SAVED_MODEL_FILENAME_PB
# What describes a model's graph, and would be wrong for another.
_DERIVED = ("saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb", "debug")
_OWN = (_GRAPH, layout.VARIABLES_DIRECTORY, layout.ASSETS_DIRECTORY, *_DERIVED)


def _copy(source: str, target: str) -> None:
    if gfile.isdir(source):
        gfile.makedirs(target)
        for name in gfile.listdir(source):
            _copy(gfile.join(source, name), gfile.join(target, name))
        return
    with files.op_errors(f"Cannot copy the asset {source}"), files.opened(source) as old:
        with files.replacing(target) as new:
            shutil.copyfileobj(old, new)


def _fill(
    folder: str, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    """The graph comes last: until it is there, the folder is no model."""
    gfile.makedirs(gfile.join(folder, layout.ASSETS_DIRECTORY))
    for name, source in assets.items():
        _copy(source, gfile.join(folder, layout.ASSETS_DIRECTORY, name))
    bundle.write(layout.variables_prefix(folder), arrays)
    with (
        files.op_errors(f"Cannot write {folder}"),
        files.replacing(gfile.join(folder, _GRAPH)) as file,
    ):
        file.write(graph)


def _exchange(first: str, second: str) -> None:
    """Swaps two folders: in one step, or where the system cannot do that, in three."""
    library, names = (
        ctypes.CDLL(None) if os.name == "posix" else None,
        map(os.fsencode, (first, second)),
    )
    a, b = names
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE, and macOS's RENAME_SWAP.
    if sys.platform == "darwin" and library is not None and library.renamex_np(a, b, swap) == 0:
        return
    if hasattr(library, "renameat2") and library.renameat2(here, a, here, b, swap) == 0:  # type: ignore[union-attr]
        return
    aside = f"{first}.old"
    os.rename(second, aside)
    try:
        os.rename(first, second)
    except BaseException:
        os.rename(aside, second)
        raise
    os.rename(aside, first)


def _can_be_swapped(folder: str) -> bool:
    if files.is_url(folder):
        return False
    real = os.path.realpath(folder)
    holds_us = os.path.commonpath([real, os.path.realpath(os.curdir)]) == real
    return not holds_us and not os.path.ismount(real) and os.access(os.path.dirname(real), os.W_OK)


def _replace(folder: str, fill: Callable[[str], None]) -> None:
    """Whatever else is in the folder stays, by a second name for each of its files."""
    real = os.path.realpath(folder)
    staged = real + files.TEMPORARY + os.urandom(6).hex()

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if parent == real and name in _OWN]

    try:
        with files.op_errors(f"Cannot write {folder}"):
            shutil.copytree(real, staged, symlinks=True, ignore=ignored, copy_function=_link)
            fill(staged)
            _exchange(staged, real)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def write(
    folder: str, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    for source in assets.values():
        gfile.stat(source)  # One that is missing must stop the save before it changes anything.
    if layout.contains_saved_model(folder):
        if _can_be_swapped(folder):
            return _replace(folder, lambda staged: _fill(staged, graph, arrays, assets))
        gfile.remove(gfile.join(folder, _GRAPH))
        for name in _DERIVED:
            files.discard(gfile.join(folder, name))
    return _fill(folder, graph, arrays, assets)
