"""The warning that a compiled function may not do what its Python does eagerly."""

from __future__ import annotations

import warnings

from headrace._src.core.sites import Site, explained, user_site


class FrozenStateWarning(UserWarning):
    """Something that Python did while tracing is fixed, and may not fit every run."""


def warn(what: str, *advice: str, site: Site | None = None) -> None:
    site = site or user_site()
    message = explained(what, *advice, site=site)
    warnings.warn_explicit(message, FrozenStateWarning, site.file, site.line)
