"""Keeping elements for later passes: in memory, or in files."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._src.core.sites import public
from headrace._src.data.methods.recipe import Recipe, dataset_of
from headrace._src.data.stages import caching
from headrace._src.tensor.box import Tensor, TensorLike

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset

Path = TensorLike | os.PathLike[str]


class Storing(Recipe):
    @public
    def cache(self, filename: Path = "", name: str | None = None) -> Dataset:
        """Keeps the elements of the first whole pass, in memory or in a file, for later passes."""
        if isinstance(filename, str | bytes) and not filename:
            return dataset_of(caching.Cache(self._stage))
        from headrace._src.data.disk import caches

        return caches.cached(self, filename)

    @public
    def snapshot(
        self,
        path: Path,
        compression: str | None = "AUTO",
        reader_func: Callable[..., Any] | None = None,
        shard_func: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """A file cache in the folder `path`, where each pipeline has its own."""
        from headrace._src.data.disk import caches

        return caches.snapshot(self, path, compression, reader_func, shard_func)

    @public
    def save(
        self,
        path: Path,
        compression: str | None = None,
        shard_func: Callable[..., Any] | None = None,
        checkpoint_args: Any = None,
    ) -> None:
        """Writes the elements into the folder `path`, for `load`: all of them, or none."""
        from headrace._src.data.disk import saved

        saved.save(self, saved.as_path(path), saved.level_of(compression), shard_func)

    @staticmethod
    @public
    def load(
        path: Path,
        element_spec: Any = None,
        compression: str | None = None,
        reader_func: Callable[..., Any] | None = None,
        wait: bool = False,
    ) -> Dataset:
        """What `save` wrote. `reader_func` makes one dataset from the dataset of its shards."""
        from headrace._src.data.disk import saved

        saved.level_of(compression)  # The file says how it is compressed.
        return saved.load(saved.as_path(path), element_spec, reader_func, wait)

    @public
    def fingerprint(self) -> Tensor:
        """A uint64 that is equal, in any process, for pipelines of the same code and values."""
        from headrace._src.data.disk import fingerprints

        return fingerprints.Fingerprint(self).as_number()
