"""An epoch's metrics. Keras would compute them eagerly, although its last step has just done so."""

from __future__ import annotations

import functools
from typing import Any

from keras.src.backend.tensorflow.trainer import Trainer
from keras.src.trainers.compile_utils import CompileMetrics

from headrace._src.keras.fitting import calls

_results_or_logs = Trainer._get_metrics_result_or_logs


@functools.wraps(_results_or_logs)
def _logs_if_current(model: Any, logs: Any) -> Any:
    call = calls.state.call
    runner = call.runner if call is not None and call.model is model else None
    if call is None or runner is None:
        return _results_or_logs(model, logs)
    # An epoch that takes no step is left with the logs of the one before.
    is_new, runner.outputs = runner.outputs is logs, None
    is_current = is_new and not call.is_watched and _logs_are_results(model, call.mode)
    return logs if is_current else _results_or_logs(model, logs)


def _logs_are_results(model: Any, mode: str) -> bool:
    """Whether a step ends by asking the metrics, whose answers depend only on Variables."""
    methods = (f"{mode}_step", "compute_metrics", "get_metrics_result")
    return (
        all(getattr(getattr(model, x), "__func__", None) is getattr(Trainer, x) for x in methods)
        and model.distribute_strategy.num_replicas_in_sync == 1
        and all(map(_is_keras_own, model.metrics))
    )


def _is_keras_own(metric: Any) -> bool:
    if type(metric) is CompileMetrics:
        return all(map(_is_keras_own, metric.metrics))
    return type(metric).__module__.startswith("keras.src.metrics.")


def install() -> None:
    Trainer._get_metrics_result_or_logs = _logs_if_current
