"""Puts a model's files in a folder, so that it is never a mixture of two models.

The files are first written where no reader looks. On a disk, that folder then takes the place of
the old one in one step. Where that cannot be, they are moved one by one, with the graph last.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from headrace._src.core.errors import FailedPreconditionError, OpError
from headrace._src.formats import bundle, files, gfile
from headrace._src.formats.storage.interface import temporary_name
from headrace._src.saved_model import layout

_GRAPH = layout.SAVED_MODEL_FILENAME_PB
# What describes a model's graph, and would be wrong for another.
_DERIVED = (layout.SAVED_MODEL_FILENAME_PBTXT, "fingerprint.pb", "keras_metadata.pb")
_FOLDERS = (layout.VARIABLES_DIRECTORY, layout.ASSETS_DIRECTORY, "assets.extra")
_HERE, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE, which is also macOS's RENAME_SWAP.


class Contents(NamedTuple):
    graph: bytes
    arrays: Mapping[str, np.ndarray]
    assets: Mapping[str, str]  # The path of each, by its name in the model.


def _files_in(folder: str) -> Iterator[str]:
    """Their paths from `folder` on."""
    for name in gfile.listdir(folder):
        if gfile.isdir(path := gfile.join(folder, name)):
            yield from (gfile.join(name, inner) for inner in _files_in(path))
        else:
            yield name


def _copy(source: str, target: str) -> None:
    if gfile.isdir(source):
        gfile.makedirs(target)
        for name in gfile.listdir(source):
            _copy(gfile.join(source, name), gfile.join(target, name))
    else:
        with files.opened(source) as old, files.replacing(target) as new:
            shutil.copyfileobj(old, new)


def _fill(folder: str, contents: Contents) -> None:
    gfile.makedirs(gfile.join(folder, layout.ASSETS_DIRECTORY))
    for name, source in contents.assets.items():
        _copy(source, gfile.join(folder, layout.ASSETS_DIRECTORY, name))
    bundle.write(layout.variables_prefix(folder), contents.arrays)
    with files.replacing(gfile.join(folder, _GRAPH)) as file:
        file.write(contents.graph)


def _can_be_swapped(folder: str) -> bool:
    """A folder that holds anything but a model may be in use, and so stays where it is."""
    if files.is_url(folder):
        return False
    if not os.path.exists(folder):
        return True
    holds_us = os.path.commonpath([folder, os.path.realpath(os.curdir)]) == folder
    is_movable = not os.path.ismount(folder) and os.access(os.path.dirname(folder), os.W_OK)
    return is_movable and not holds_us and {_GRAPH, *_DERIVED, *_FOLDERS} >= {*os.listdir(folder)}


def _swap(staged: str, folder: str) -> bool:
    """Gives whether the system could."""
    if not os.path.exists(folder):
        os.rename(staged, folder)
        return True
    library, (first, second) = ctypes.CDLL(None), map(os.fsencode, (staged, folder))
    shutil.copymode(folder, staged)
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(_HERE, first, _HERE, second, _EXCHANGE) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(first, second, _EXCHANGE) == 0


def _keep_others(folder: str, staged: str) -> None:
    """Files of the user's stay, such as the requests with which a server warms a model up."""
    for name in filter(lambda name: os.path.isdir(os.path.join(folder, name)), _FOLDERS):
        old, new = (os.path.join(top, name) for top in (folder, staged))
        weights = f"{layout.VARIABLES_FILENAME}.*" if name == layout.VARIABLES_DIRECTORY else ""
        shutil.copytree(old, new, symlinks=True, ignore=shutil.ignore_patterns(weights))


def _move_in(staged: str, folder: str) -> None:
    """The graph is the first to go and the last to come. A failure moves everything back."""
    new = sorted(_files_in(staged), key=_GRAPH.__eq__)
    old = [x for x in dict.fromkeys([_GRAPH, *_DERIVED, *new]) if gfile.exists(f"{folder}/{x}")]
    aside = temporary_name(gfile.join(folder, "replaced"))
    moves = [(f"{folder}/{x}", f"{aside}/{x}") for x in old]
    moves += [(f"{staged}/{x}", f"{folder}/{x}") for x in new]
    done = []
    try:
        for source, target in moves:
            gfile.makedirs(os.path.dirname(target))
            gfile.rename(source, target, overwrite=True)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            gfile.rename(target, source, overwrite=True)
        _discard(aside)
        raise
    _discard(aside)


def _discard(folder: str) -> None:
    with contextlib.suppress(OpError):
        gfile.rmtree(folder)


def write(path: str, contents: Contents) -> None:
    folder = path.rstrip("/") if files.is_url(path) else os.path.realpath(path)
    if files.is_file(folder):
        raise FailedPreconditionError(f"Cannot write a SavedModel to {path}, which is a file.")
    with files.op_errors(f"Cannot write the SavedModel {path}"):
        swaps = _can_be_swapped(folder)
        staged = temporary_name(folder if swaps else gfile.join(folder, "unfinished"))
        try:
            if swaps:
                _keep_others(folder, staged)
            _fill(staged, contents)
            if not (swaps and _swap(staged, folder)):
                _move_in(staged, folder)
        finally:
            _discard(staged)
