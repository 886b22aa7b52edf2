"""The short names of the losses, and finding a loss by any of its names."""

from typing import Any

from headrace._src.keras.fallback.losses import classes, functions
from headrace._src.train.configuration import look_up

MSE = mse = functions.mean_squared_error
MAE = mae = functions.mean_absolute_error
MAPE = mape = functions.mean_absolute_percentage_error
MSLE = msle = functions.mean_squared_logarithmic_error
KLD = kld = kullback_leibler_divergence = functions.kl_divergence
logcosh = functions.log_cosh

_BY_NAME = {
    name: member
    for name, member in (vars(classes) | vars(functions) | globals()).items()
    if getattr(member, "__module__", "") in (classes.__name__, functions.__name__)
    and not name.startswith("_")
}


def get(identifier: Any) -> Any:
    """The loss that a name, such as `"mse"`, stands for."""
    return look_up(identifier, _BY_NAME, "loss")
