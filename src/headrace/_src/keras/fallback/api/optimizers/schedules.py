"""`tf.keras.optimizers.schedules`: learning rates as functions of the step."""

from headrace._src.keras.fallback.optimizers.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateSchedule,
    PiecewiseConstantDecay,
    PolynomialDecay,
    deserialize,
)
from headrace._src.train.configuration import serialized as serialize
