"""`tf.random.experimental`: the names that these had before they were stable."""

from headrace._src.ops.randomness.generator import (
    Algorithm,
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from headrace._src.ops.randomness.stateless import fold_in as stateless_fold_in
from headrace._src.ops.randomness.stateless import split as stateless_split
from headrace._src.ops.randomness.stateless import stateless_shuffle

__all__ = [
    "Algorithm",
    "Generator",
    "create_rng_state",
    "get_global_generator",
    "set_global_generator",
    "stateless_fold_in",
    "stateless_shuffle",
    "stateless_split",
]
