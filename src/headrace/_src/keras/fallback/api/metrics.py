"""`tf.keras.metrics`, also known as `tf.metrics`."""

from headrace._src.keras.fallback.api.losses import (
    MAE,
    MSE,
    binary_crossentropy,
    categorical_crossentropy,
    huber,
    mae,
    mean_absolute_error,
    mean_squared_error,
    mse,
    sparse_categorical_crossentropy,
)
from headrace._src.keras.fallback.metrics.accuracy import (
    Accuracy,
    BinaryAccuracy,
    CategoricalAccuracy,
    SparseCategoricalAccuracy,
    SparseTopKCategoricalAccuracy,
    TopKCategoricalAccuracy,
    binary_accuracy,
    categorical_accuracy,
    sparse_categorical_accuracy,
    sparse_top_k_categorical_accuracy,
    top_k_categorical_accuracy,
)
from headrace._src.keras.fallback.metrics.base import Mean, MeanMetricWrapper, Metric, Sum
from headrace._src.keras.fallback.metrics.confusion import AUC, Precision, Recall
from headrace._src.keras.fallback.metrics.errors import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    MeanAbsoluteError,
    MeanSquaredError,
    RootMeanSquaredError,
    SparseCategoricalCrossentropy,
)
