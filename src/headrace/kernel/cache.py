"""Object code on disk. Whatever is wrong with the cache, the result is a recompile."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import stat
import sys
import threading
from pathlib import Path
from typing import Any

FORMAT = b"headrace-object-1\n"
MAX_BYTES = 512 << 20
# It changes the code of the allocator, and so is part of every key.
CHECKS_MEMORY = os.environ.get("HEADRACE_CHECK_MEMORY", "0") not in ("", "0")
_DIGEST = hashlib.sha256().digest_size


@functools.cache
def _generator_digest() -> bytes:
    """Covers the source that decides what machine code an IR function becomes."""
    digest = hashlib.sha256(f"{sys.version} {CHECKS_MEMORY}".encode())
    package = Path(__file__).parent.parent
    for folder in ("core", "ir", "kernel", "runtime", "prims", "passes", "native"):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def _folder() -> Path | None:
    """The cache's folder, unless someone else could plant code in it."""
    chosen = os.environ.get("HEADRACE_CACHE_DIR")
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_cache_dir("headrace")
    folder = Path(chosen) / "objects"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    facts = folder.stat()
    if hasattr(os, "geteuid") and (
        facts.st_uid != os.geteuid() or facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        return None
    return folder


def _name(key: str) -> str:
    return hashlib.sha256(_generator_digest() + key.encode()).hexdigest()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def load(key: str) -> tuple[bytes, Any] | None:
    """The object and its notes."""
    name = _name(key)
    with contextlib.suppress(OSError):
        if folder := _folder():
            stored = (folder / name).read_bytes().removeprefix(FORMAT)
            checksum, content = stored[:_DIGEST], stored[_DIGEST:]
            if checksum == _checksum(name, content):
                with contextlib.suppress(OSError):
                    os.utime(folder / name)
                notes, _, image = content.partition(b"\n")
                return image, json.loads(notes)
    return None


def save(key: str, image: bytes, notes: Any) -> None:
    name = _name(key)
    content = json.dumps(notes).encode() + b"\n" + image
    with contextlib.suppress(OSError):
        if folder := _folder():
            partial = folder / f"{name}.{os.getpid()}.{threading.get_ident()}"
            try:
                partial.write_bytes(FORMAT + _checksum(name, content) + content)
                partial.replace(folder / name)
            finally:
                partial.unlink(missing_ok=True)
            if name.startswith("0"):  # Listing the folder at every save would cost too much.
                _trim(folder)


def _trim(folder: Path) -> None:
    """Deletes the files used longest ago, until the rest fit."""
    room = int(os.environ.get("HEADRACE_CACHE_BYTES", MAX_BYTES))
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
    for facts, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= facts.st_size
        if room < 0:
            os.unlink(path)
