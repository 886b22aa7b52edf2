"""`tf.keras.losses`, also known as `tf.losses`."""

import typing as _typing

from headrace._src.train.configuration import look_up as _look_up
from headrace._src.train.losses.classes import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    CosineSimilarity,
    Hinge,
    Huber,
    KLDivergence,
    LogCosh,
    Loss,
    MeanAbsoluteError,
    MeanAbsolutePercentageError,
    MeanSquaredError,
    MeanSquaredLogarithmicError,
    Poisson,
    Reduction,
    SparseCategoricalCrossentropy,
    SquaredHinge,
)
from headrace._src.train.losses.functions import (
    binary_crossentropy,
    categorical_crossentropy,
    cosine_similarity,
    hinge,
    huber,
    kl_divergence,
    log_cosh,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_logarithmic_error,
    poisson,
    sparse_categorical_crossentropy,
    squared_hinge,
)

MSE = mse = mean_squared_error
MAE = mae = mean_absolute_error
MAPE = mape = mean_absolute_percentage_error
MSLE = msle = mean_squared_logarithmic_error
KLD = kld = kullback_leibler_divergence = kl_divergence
logcosh = log_cosh

_BY_NAME = {
    name: member
    for name, member in list(globals().items())
    if getattr(member, "__module__", "").startswith("headrace._src.train.losses")
}


def get(identifier: _typing.Any) -> _typing.Any:
    """The loss that a name, such as `"mse"`, stands for."""
    return _look_up(identifier, _BY_NAME, "loss")
