"""`tf.keras.optimizers.schedules`: learning rates as functions of the step."""

from headrace._src.train.configuration import serialized as serialize
from headrace._src.train.optimizers.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateSchedule,
    PiecewiseConstantDecay,
    PolynomialDecay,
    deserialize,
)
