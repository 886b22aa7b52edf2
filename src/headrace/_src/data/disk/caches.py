"""The file cache and snapshots: each pass reads the file if it can, and else writes it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core.errors import (
    DataLossError,
    NotFoundError,
    UnimplementedError,
)
from headrace._src.core.sites import Site, user_site, warn
from headrace._src.data.disk import inputs, saved
from headrace._src.data.disk.chunk_files import SUFFIX, ChunkReader, Writer
from headrace._src.data.disk.fingerprints import Fingerprint
from headrace._src.data.disk.outlines import outline_of
from headrace._src.data.disk.saved import (
    NUMBER,
    SAVED,
    TEXT,
    as_path,
    int64s,
    path_array,
    path_in,
)
from headrace._src.data.disk.stages import FILE, ReadChunks, WriteChunks, resource
from headrace._src.data.engine.computed import staged_python
from headrace._src.data.engine.stage import UNKNOWN, Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.methods.recipe import dataset_of, inner_structure
from headrace._src.data.options import options_of
from headrace._src.data.stages.caching import Cache, StaleCacheWarning
from headrace._src.data.stages.mapping import FlatMap
from headrace._src.data.stages.sources import Range, Single
from headrace._src.formats.files import is_file, make_folders, op_errors
from headrace._src.ir.types import BOOL, INDEX
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import static_value

_STILL_READ = "This pass still reads the cache. Delete it to read the new content."


class _Decided(FlatMap):
    """The elements of `original`, from a dataset that `decide` builds as each pass starts."""

    def __init__(self, original: Any, decide: Callable[[], Any], keeps_count: bool = True) -> None:
        nothing = Structure(())
        function = Callback(decide, nothing)
        super().__init__(inner_structure(function, "reader_func"), Single(nothing, []), function)
        self.count = original._stage.cardinality() if keeps_count else UNKNOWN
        self.options = options_of(original._stage)

    def cardinality(self) -> Any:
        return self.count


def _warn(site: Site, *lines: str) -> None:
    warn(*lines, site=site, kind=StaleCacheWarning)


def _usable(path: str, pipeline: str, site: Site) -> ChunkReader | None:
    try:
        reader = ChunkReader(path)
    except NotFoundError:
        return None
    except DataLossError:
        why = "is damaged"
    except UnimplementedError:
        why = "was made by another version of Headrace"
    else:
        if reader.outline.get("pipeline") == pipeline:
            if changed := inputs.first_changed(reader.outline.get("inputs")):
                _warn(site, f"{changed} has changed since the cache {path} was made.", _STILL_READ)
            return reader
        why = "was made by another pipeline or another release of Headrace"
    _warn(site, f"The cache {path} {why}, so this pass replaces it.")
    return None


def _snapshot_folder(parent: str, digest: bytes) -> str:
    folder = os.path.join(parent, digest.hex()[:32])
    with op_errors(f"Could not make the folder {folder}"):
        make_folders(folder)
    return folder


@staged_python
def _read_or_written(source: Stage, chunks: Tensor, *file: Tensor) -> Any:
    if chunks >= 0:
        dataset = dataset_of(ReadChunks(source.structure, Range(NUMBER, 0, 1, chunks), file))
    else:
        dataset = dataset_of(WriteChunks(source, file[0], 0, finishes=True))
    return dataset


def _in_file(dataset: Any, place: Tensor, level: int, is_snapshot: bool) -> Any:
    spec, mark, site = outline_of(dataset.element_spec), Fingerprint(dataset), user_site()

    def open_cache(given: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        """A reader or a writer, the path, the identity, and the number of chunks or -1."""
        path, digest = path_in(given), mark(*arrays)
        path = os.path.join(_snapshot_folder(path, digest), SAVED) if is_snapshot else path + SUFFIX
        if reader := _usable(path, digest.hex(), site):
            facts = reader.identity, len(reader.chunks)
            return [resource(reader), path_array(path), *map(int64s, facts)]
        names, local = mark.names, inputs.stamps(inputs.local_names(mark.names))

        def outline() -> dict[str, Any]:
            stamps = local | inputs.stamps(inputs.urls_in_use(names))
            return {"pipeline": digest.hex(), "spec": spec, "inputs": stamps}

        writer = Writer(path, outline, level)
        return [resource(writer), path_array(path), int64s(0), int64s(-1)]

    def decide() -> Any:
        *file, chunks = host_call(open_cache, [place, *mark.operands], [FILE, TEXT, INDEX, INDEX])
        return _read_or_written(dataset._stage, chunks, *file)

    return dataset_of(_Decided(dataset, decide))


@staged_python
def cached(dataset: Any, filename: Any) -> Any:
    prefix = as_path(filename)
    known = static_value(prefix)
    if prefix == b"" if known is None else not known.item():
        result = dataset_of(Cache(dataset._stage))
    else:
        result = _in_file(dataset, prefix, 0, is_snapshot=False)
    return result


def snapshot(dataset: Any, path: Any, compression: Any, reader_func: Any, shard_func: Any) -> Any:
    parent, level = as_path(path), saved.level_of(compression)
    if reader_func is None and shard_func is None:
        return _in_file(dataset, parent, level, is_snapshot=True)
    mark = Fingerprint(dataset, shard_func)

    def find_snapshot(given: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        folder = _snapshot_folder(path_in(given), mark(*arrays))
        return [path_array(folder), np.array(is_file(os.path.join(folder, SAVED)))]

    def decide() -> Any:
        folder, is_there = host_call(find_snapshot, [parent, *mark.operands], [TEXT, BOOL])
        if not is_there:
            saved.save(dataset, folder, level, shard_func)
        return saved.load(folder, dataset.element_spec, reader_func)

    return dataset_of(_Decided(dataset, decide, keeps_count=reader_func is None))
