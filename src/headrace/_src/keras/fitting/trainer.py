"""Puts the parts of this package in their places in Keras's trainer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras.src.backend.tensorflow import trainer

from headrace._src.keras import building
from headrace._src.keras.fitting import batch_weights, calls, results
from headrace._src.keras.fitting.epochs import Epochs
from headrace._src.keras.fitting.runner import Runner
from headrace._src.tensor.trace import suspended


def _with_runner(make: Callable[..., Any], mode: str) -> Callable[..., Any]:
    name = f"{mode}_function"

    @functools.wraps(make)
    def make_function(model: Any, force: bool = False) -> Any:
        before = getattr(model, name)
        result = make(model, force)
        if getattr(model, name) is not before and not model.run_eagerly:
            runner = Runner(model, _step_of(model, mode), getattr(model, name), mode == "predict")
            setattr(model, name, runner)
        return result

    return make_function


def _step_of(model: Any, mode: str) -> Callable[[Any], Any]:
    def step(batch: Any) -> Any:
        return model.distribute_strategy.run(getattr(model, f"{mode}_step"), args=(batch,))

    step.__name__ = f"{mode}_step"
    return step


def _lasting(add_variable: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(add_variable)
    def add_lasting_variable(*args: Any, **kwargs: Any) -> Any:
        if building.state.step is None:
            return add_variable(*args, **kwargs)
        building.state.step.made_state = True
        with suspended():
            return add_variable(*args, **kwargs)

    return add_lasting_variable


def install() -> None:
    cls = trainer.Trainer
    trainer.TFEpochIterator = Epochs
    for mode, method in {"train": "fit", "test": "evaluate", "predict": "predict"}.items():
        setattr(cls, method, calls.noted(getattr(cls, method), mode))
        maker = f"make_{mode}_function"
        setattr(cls, maker, _with_runner(getattr(cls, maker), mode))
    batch_weights.install()
    results.install()
    keras.Metric.add_variable = _lasting(keras.Metric.add_variable)
