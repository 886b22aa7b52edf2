"""Warnings of a difference that only a run can find."""

from __future__ import annotations

from headrace._src.control import regions
from headrace._src.core.sites import user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.ir.primitive import Opaque
from headrace._src.prims.control import Notice
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current


def warn_unless(is_fine: Tensor, what: str, *advice: str) -> None:
    """Warns with the user's line, on the first run in which a bool scalar does not hold."""
    site = user_site()
    untold = [site]

    def tell(is_exporting: bool = False) -> None:
        if is_exporting:
            warn(
                f"A SavedModel cannot warn of runs in which this happens: {what}",
                *advice,
                site=site,
            )
        elif untold:
            warn(what, *advice, site=untold.pop())

    if current.trace is not None:
        regions.either(is_fine, list, lambda: bind(Notice, tell=Opaque(tell)))
    elif not is_fine:
        tell()
