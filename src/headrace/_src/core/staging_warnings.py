"""The warning that a compiled function may not do what its Python does eagerly."""

from __future__ import annotations

from headrace._src.core import sites
from headrace._src.core.sites import Site


class FrozenStateWarning(UserWarning):
    """Something that Python did while tracing is fixed, and may not fit every run."""


def warn(what: str, *advice: str, site: Site | None = None) -> None:
    sites.warn(what, *advice, site=site, kind=FrozenStateWarning)
