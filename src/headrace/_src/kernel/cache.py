"""Object code on disk. Whatever is wrong with the cache, the result is a recompile.

Processes share it without waiting: a file appears whole, by a rename, and has a checksum.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import stat
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FORMAT = b"headrace-object-1\n"
MAX_BYTES = 512 << 20
# It changes the code of the allocator, and so is part of every key.
CHECKS_MEMORY = os.environ.get("HEADRACE_CHECK_MEMORY", "0") not in ("", "0")
_DIGEST = hashlib.sha256().digest_size
# Listing the folder at every save would cost too much, so writers append to this file a byte for
# each `_TALLIED` that they add, and only list the folder when its length says that it is full.
_TALLY, _TALLIED = "tally", 1024
_OURS = re.compile(r"[0-9a-f]{64}(\.[0-9a-f.]+)?")  # An object, or one that is being written.
_ABANDONED_SECONDS = 3600
# No home folder to be found is a RuntimeError.
_FAULTS = (OSError, RuntimeError)


@functools.cache
def _generator_digest() -> bytes:
    """Covers the source that decides what machine code an IR function becomes."""
    digest = hashlib.sha256(f"{sys.version} {CHECKS_MEMORY}".encode())
    package = Path(__file__).parent.parent
    for folder in ("core", "ir", "kernel", "runtime", "prims", "passes", "backends/cpu"):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


@functools.cache
def _parsed_limit(chosen: str) -> int:
    if chosen.strip().isdecimal():
        return int(chosen)
    if chosen:
        text = f"HEADRACE_CACHE_BYTES must be a number of bytes, not {chosen!r}. Using {MAX_BYTES}."
        warnings.warn(text, RuntimeWarning, stacklevel=1)
    return MAX_BYTES


def _limit() -> int:
    return _parsed_limit(os.environ.get("HEADRACE_CACHE_BYTES", ""))


def _require_private(descriptor: int) -> os.stat_result:
    facts = os.fstat(descriptor)
    if facts.st_uid != os.geteuid() or facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("Someone else could plant code here.")
    return facts


@contextlib.contextmanager
def _folder() -> Iterator[int]:
    """A descriptor, so that the folder that was checked is the one that is used."""
    chosen = os.environ.get("HEADRACE_CACHE_DIR")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_cache_dir("headrace")
    root = Path(chosen).expanduser()
    for path in (root, root / "objects"):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(root / "objects", os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(folder)
        yield folder
    finally:
        os.close(folder)


@contextlib.contextmanager
def _file(folder: int, name: str, mode: str) -> Iterator[Any]:
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)

    with open(name, mode, opener=opener) as file:
        if not stat.S_ISREG(_require_private(file.fileno()).st_mode):
            raise OSError("It is not a plain file.")
        yield file


def _name(key: str) -> str:
    return hashlib.sha256(_generator_digest() + key.encode()).hexdigest()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def load(key: str) -> tuple[bytes, Any] | None:
    """The object and its notes."""
    if not _limit():
        return None
    with contextlib.suppress(*_FAULTS), _folder() as folder:
        name = _name(key)
        with _file(folder, name, "rb") as file:
            stored = file.read().removeprefix(FORMAT)
        checksum, content = stored[:_DIGEST], stored[_DIGEST:]
        if checksum == _checksum(name, content):
            with contextlib.suppress(OSError):
                os.utime(name, dir_fd=folder)
            notes, _, image = content.partition(b"\n")
            return image, json.loads(notes)
    return None


def save(key: str, image: bytes, notes: Any) -> None:
    content = json.dumps(notes).encode() + b"\n" + image
    size = len(FORMAT) + _DIGEST + len(content)
    if size > _limit():
        return
    with contextlib.suppress(*_FAULTS), _folder() as folder:
        name = _name(key)
        _tally(folder, size)  # First, so that what a killed writer leaves has been counted.
        partial = f"{name}.{os.urandom(8).hex()}"
        try:
            with _file(folder, partial, "xb") as file:
                file.write(FORMAT + _checksum(name, content) + content)
            os.replace(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=folder)
        # Now and then in any case, as a damaged tally or a race may have lost some of the count.
        if _tally(folder, 0) > _limit() or name.startswith("00"):
            _trim(folder)


def _units(size: int) -> int:
    return -(-size // _TALLIED)


def _tally(folder: int, added: int) -> int:
    """Counts `added` bytes. Gives no less than the size of the cache, the tally's own included."""
    with _file(folder, _TALLY, "ab") as file:
        if not file.tell():
            added += sum(facts.st_size + _TALLIED for facts, _ in _listing(folder))
        file.write(bytes(_units(added)))
        return int(file.tell()) * (_TALLIED + 1)


def _listing(folder: int) -> list[tuple[os.stat_result, str]]:
    found = []
    for name in filter(_OURS.fullmatch, os.listdir(folder)):
        with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
            found.append((os.stat(name, dir_fd=folder, follow_symlinks=False), name))
    return found


def _trim(folder: int) -> None:
    """Deletes the files used longest ago, until the rest leave room for many more saves."""
    with _file(folder, _TALLY, "ab") as tally:
        # If another is at it, this raises, and leaves the work to that one.
        fcntl.flock(tally, fcntl.LOCK_EX | fcntl.LOCK_NB)
        counted = os.fstat(tally.fileno()).st_size
        room, kept = _limit() * 7 // 8 // (_TALLIED + 1), 0
        for facts, name in sorted(_listing(folder), key=lambda entry: -entry[0].st_mtime):
            is_abandoned = "." in name and time.time() - facts.st_mtime > _ABANDONED_SECONDS
            if is_abandoned or kept + _units(facts.st_size) > room:
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=folder)
            else:
                kept += _units(facts.st_size)
        tally.truncate(kept + os.fstat(tally.fileno()).st_size - counted)  # Others go on saving.
