"""`tf.keras.optimizers.schedules`: learning rates as functions of the step."""

from headrace.train.configuration import serialized as serialize
from headrace.train.optimizers.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateSchedule,
    PiecewiseConstantDecay,
    PolynomialDecay,
    deserialize,
)
