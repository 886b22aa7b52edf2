"""Strategies, and the strategy and replica that a thread is in."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from headrace._src.core import devices, dtypes
from headrace._src.core.sites import explained, public
from headrace._src.distribute.cluster import ClusterResolver, TFConfigClusterResolver, no_tpu
from headrace._src.distribute.values import (
    CrossDeviceOps,
    InputContext,
    ReduceOp,
    ValueContext,
    reduced,
)
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current

Keywords = Mapping[str, Any] | None


class _Scope(threading.local):
    strategy: Strategy | None = None
    in_replica = True  # Outside every strategy, a program is the default strategy's one replica.


_scope = _Scope()


@contextlib.contextmanager
def _within(strategy: Strategy, in_replica: bool) -> Iterator[Strategy]:
    before = _scope.strategy, _scope.in_replica
    if before[0] not in (None, strategy):
        raise RuntimeError(explained("One strategy cannot be used inside the scope of another."))
    _scope.strategy = None if strategy is _default() else strategy
    _scope.in_replica = in_replica
    try:
        with devices.device(strategy._device) if strategy._device else contextlib.nullcontext():
            yield strategy
    finally:
        _scope.strategy, _scope.in_replica = before


def _call(function: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
    function = function if current.trace is None else converted(function)
    return function(*args, **(kwargs or {}))


class _Entry:
    """What `Strategy.scope` returns. It may be entered any number of times."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._open: list[contextlib.AbstractContextManager[Strategy]] = []

    def __enter__(self) -> Strategy:
        # The default strategy's scope changes nothing, and nor does one inside a replica's step.
        stays = self._strategy in (_default(), _scope.strategy)
        block = _within(self._strategy, stays and _scope.in_replica)
        block.__enter__()
        self._open.append(block)
        return self._strategy

    def __exit__(self, *error: Any) -> None:
        self._open.pop().__exit__(None, None, None)


class Strategy:
    """Spreads a step over replicas. There is one replica, so its values are plain tensors."""

    _device = ""

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas take part in each step."""
        return 1

    @property
    def cluster_resolver(self) -> ClusterResolver | None:
        """What describes the processes, if there may be several."""
        return None

    @functools.cached_property
    def extended(self) -> StrategyExtended:
        """What optimizers use to update Variables."""
        return StrategyExtended(self)

    def scope(self) -> contextlib.AbstractContextManager[Strategy]:
        """A block in which this is the current strategy. Make the model in it."""
        return _Entry(self)

    @public
    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Keywords = None,
        options: Any = None,
    ) -> Any:
        """Calls `fn` once for each replica."""
        if not isinstance(args, list | tuple):
            raise ValueError(f"`args` must be a list or a tuple, not a {type(args).__name__}.")
        with _within(self, in_replica=True):
            return _call(fn, args, kwargs)

    @public
    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None = None) -> Any:
        """Combines what the replicas returned, and also along `axis` if there is one."""
        return reduced(reduce_op, value, axis)

    @public
    def gather(self, value: Any, axis: int) -> Any:
        """Joins what the replicas returned, along `axis`."""
        return reduced(ReduceOp.SUM, value)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """What each replica of this process returned."""
        return (value,)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """A dataset that deals each batch out to the replicas."""
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        """The dataset that `dataset_fn` makes, whose batches are each for one replica."""
        return dataset_fn(InputContext())

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """The value that `value_fn` makes for each replica."""
        return value_fn(ValueContext())

    def __deepcopy__(self, memo: dict[int, Any]) -> Strategy:
        return self  # Models and optimizers hold their strategy, and their copies share it.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (_default, ()) if self is _default() else super().__reduce_ex__(protocol)


class StrategyExtended:
    """The part of a strategy that optimizers use."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy

    @property
    def worker_devices(self) -> tuple[str, ...]:
        """The device of each replica."""
        return (devices.full_name(self._strategy._device or devices.HOST),)

    parameter_devices = worker_devices

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Keywords = None,
        group: bool = True,
    ) -> Any:
        """Calls `fn` on each copy of `var`. Without `group`, its results come as a tuple."""
        result = _call(fn, (var, *args), kwargs)
        return result if group else (result,)

    def reduce_to(
        self, reduce_op: ReduceOp | str, value: Any, destinations: Any, options: Any = None
    ) -> Any:
        """Combines the replicas' values, for an `update`."""
        return reduced(reduce_op, value)

    def batch_reduce_to(
        self, reduce_op: ReduceOp | str, value_destination_pairs: Any, options: Any = None
    ) -> list[Any]:
        """`reduce_to` for several values."""
        return [reduced(reduce_op, value) for value, _ in value_destination_pairs]

    def colocate_vars_with(self, colocate_with_variable: Any) -> Any:
        """A block whose new Variables go on the strategy's device, as that Variable did."""
        device = self._strategy._device
        return devices.device(device) if device else contextlib.nullcontext()

    def _in_multi_worker_mode(self) -> bool:
        return False


class ReplicaContext:
    """What a step can ask of the other replicas."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy

    @property
    def strategy(self) -> Strategy:
        """The strategy that runs this step."""
        return self._strategy

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas take part in the step."""
        return self._strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        """This replica's number, from 0."""
        return convert(0, dtypes.int32)

    @public
    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        """Combines `value` over the replicas, and gives each the result."""
        return reduced(reduce_op, value)

    @public
    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """Joins `value` of all replicas along `axis`, and gives each the result."""
        return self._strategy.gather(value, axis)

    @public
    def merge_call(
        self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Keywords = None
    ) -> Any:
        """Calls `merge_fn(strategy, ...)` once for all replicas."""
        with _within(self._strategy, in_replica=False):
            return _call(merge_fn, (self._strategy, *args), kwargs)


def _require_one(count: int, what: str) -> None:
    if count != 1:
        raise NotImplementedError(
            explained(
                f"A strategy of Headrace has one replica, and this asks for {count} {what}.",
                "Give it one device, which a compiled function uses in full.",
            )
        )


def _xla_device(name: Any) -> str:
    with devices.device(name):
        return devices.scope.device if devices.is_xla(devices.scope.device) else ""


class OneDeviceStrategy(Strategy):
    """Runs each step on the named device."""

    def __init__(self, device: str) -> None:
        self._device = _xla_device(device)


class MirroredStrategy(Strategy):
    """Has one replica: on the one device given, or else wherever the program runs."""

    def __init__(
        self, devices: Sequence[Any] | None = None, cross_device_ops: CrossDeviceOps | None = None
    ) -> None:
        if devices:
            _require_one(len(devices), "devices")
            self._device = _xla_device(devices[0])


class MultiWorkerMirroredStrategy(Strategy):
    """Runs a script written for a cluster, where `TF_CONFIG` names at most one worker."""

    def __init__(
        self, cluster_resolver: ClusterResolver | None = None, communication_options: Any = None
    ) -> None:
        self._resolver = cluster_resolver or TFConfigClusterResolver()
        jobs = self._resolver.cluster_spec().as_dict()
        _require_one(sum(len(jobs.get(job, ())) for job in ("chief", "worker")) or 1, "workers")

    @property
    def cluster_resolver(self) -> ClusterResolver:
        """What describes the processes."""
        return self._resolver


class TPUStrategy(Strategy):
    """Fails as it does in TensorFlow on a machine with no TPU, since scripts catch that."""

    def __init__(self, tpu_cluster_resolver: Any = None, *options: Any, **more: Any) -> None:
        raise no_tpu()


@functools.cache
def _default() -> Strategy:
    return Strategy()


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or the default one."""
    return _scope.strategy or _default()


def has_strategy() -> bool:
    """Whether this is the scope of a strategy other than the default."""
    return _scope.strategy is not None


def in_cross_replica_context() -> bool:
    """Whether this is a strategy's scope, outside its `run`."""
    return not _scope.in_replica


def get_replica_context() -> ReplicaContext | None:
    """The replica that is running, or None in a strategy's scope outside its `run`."""
    return ReplicaContext(get_strategy()) if _scope.in_replica else None


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Makes a strategy the current one from here on, or with None, the default one."""
    _scope.strategy, _scope.in_replica = strategy, strategy is None


def strategy_supports_no_merge_call() -> bool:
    """Whether replicas may update Variables without meeting first."""
    return True


def maybe_merge_call(fn: Callable[..., Any], strategy: Strategy, *args: Any, **kwargs: Any) -> Any:
    """Calls `fn(strategy, ...)` where it may update Variables."""
    return fn(strategy, *args, **kwargs)
