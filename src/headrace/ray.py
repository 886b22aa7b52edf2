"""Runs an input pipeline on a Ray cluster: `dataset.apply(headrace.ray.distribute(workers=4))`."""

try:
    import ray as _ray
except ImportError as error:
    raise ImportError(
        "`headrace.ray` needs Ray. Install it with `pip install 'headrace[ray]'`."
    ) from error

import headrace._src.tensor as _tensor  # It completes Tensor, which all else relies on.
from headrace._src.data.ray.distributing import distribute
from headrace._src.data.ray.splitting import SplitWarning
