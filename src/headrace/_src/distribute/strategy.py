"""Strategies, and the strategy and replica that a thread is in."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from headrace._src.core import devices, dtypes
from headrace._src.core.sites import explained, public
from headrace._src.distribute import scope
from headrace._src.distribute.cluster import ClusterResolver, no_tpu
from headrace._src.distribute.scope import here
from headrace._src.distribute.values import (
    InputContext,
    ReduceOp,
    ValueContext,
    reduced,
)
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable_creators import this_thread, variable_creator_scope

Keywords = Mapping[str, Any] | None


@contextlib.contextmanager
def within(strategy: Strategy, in_replica: bool) -> Iterator[Strategy]:
    if here.strategy not in (None, strategy):
        raise RuntimeError(explained("One strategy cannot be used inside the scope of another."))
    with contextlib.ExitStack() as blocks:
        if strategy._device:
            blocks.enter_context(devices.device(strategy._device))
        for creator in strategy._replicas.creators if here.strategy is None else ():
            blocks.enter_context(variable_creator_scope(creator))
        own = None if strategy is _default() else strategy
        blocks.enter_context(scope.changed(strategy=own, in_replica=in_replica))
        yield strategy


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
    function = function if current.trace is None else converted(function)
    return function(*args, **(kwargs or {}))


class _Entry:
    """What `Strategy.scope` returns. It may be entered any number of times."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._open: list[contextlib.AbstractContextManager[Strategy]] = []

    def __enter__(self) -> Strategy:
        # The default strategy's scope changes nothing, and nor does one inside a replica's step.
        stays = self._strategy in (_default(), here.strategy)
        block = within(self._strategy, stays and here.in_replica)
        block.__enter__()
        self._open.append(block)
        return self._strategy

    def __exit__(self, *error: Any) -> None:
        self._open.pop().__exit__(None, None, None)


class OneReplica:
    """What a `Strategy` asks of its replicas. With one, its values are plain tensors."""

    count = 1
    creators: tuple[Callable[..., Any], ...] = ()

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self.devices = [strategy._device or devices.HOST]

    def own_number(self) -> Tensor:
        return convert(0, dtypes.int32)

    def run(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
        with within(self._strategy, in_replica=True):
            return call(fn, args, kwargs)

    def merge_call(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Keywords) -> Any:
        with within(self._strategy, in_replica=False):
            return call(fn, (self._strategy, *args), kwargs)

    update = staticmethod(call)
    reduce = staticmethod(reduced)

    def gather(self, value: Any, axis: int) -> Any:
        return reduced(ReduceOp.SUM, value)

    def local_results(self, value: Any) -> tuple[Any, ...]:
        return (value,)

    def distribute(self, dataset: Any) -> Any:
        return dataset

    def distribute_from(self, dataset_fn: Callable[[InputContext], Any]) -> Any:
        return dataset_fn(InputContext())

    def values_from(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        return value_fn(ValueContext())


class Strategy:
    """Spreads a step over replicas."""

    _device = ""
    _group: Any = None  # If there are several replicas.

    @functools.cached_property
    def _replicas(self) -> Any:
        return OneReplica(self)

    def _require_outside_step(self, method: str) -> None:
        if here.in_step and here.in_replica:
            advice = "In a step, use the replica context's `all_reduce` or `all_gather`."
            raise RuntimeError(
                explained(f"`strategy.{method}` needs a cross-replica context.", advice)
            )

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas take part in each step."""
        return self._replicas.count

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
        # A subclass's scope, such as Sonnet's, may say how the step's Variables are made.
        with contextlib.nullcontext() if type(self).scope is Strategy.scope else self.scope():
            return self._replicas.run(fn, args, kwargs)

    @public
    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None = None) -> Any:
        """Combines what the replicas returned, and also along `axis` if there is one."""
        self._require_outside_step("reduce")
        return self._replicas.reduce(reduce_op, value, axis)

    @public
    def gather(self, value: Any, axis: int) -> Any:
        """Joins what the replicas returned, along `axis`."""
        self._require_outside_step("gather")
        return self._replicas.gather(value, axis)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """What each replica of this process returned."""
        return self._replicas.local_results(value)

    unwrap = experimental_local_results

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """A dataset that deals each batch out to the replicas."""
        return self._replicas.distribute(dataset)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        """The dataset that `dataset_fn` makes, whose batches are each for one replica."""
        return self._replicas.distribute_from(dataset_fn)

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """The value that `value_fn` makes for each replica."""
        return self._replicas.values_from(value_fn)

    def __deepcopy__(self, memo: dict[int, Any]) -> Strategy:
        return self  # Models and optimizers hold their strategy, and their copies share it.

    def __reduce_ex__(self, protocol: Any) -> Any:
        # The devices and workers of several replicas are this process's own.
        is_plain = self is _default() or self._group is not None
        return (_default, ()) if is_plain else super().__reduce_ex__(protocol)


class StrategyExtended:
    """The part of a strategy that optimizers use."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy

    @property
    def worker_devices(self) -> tuple[str, ...]:
        """The device of each replica."""
        return tuple(map(devices.full_name, self._strategy._replicas.devices))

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
        result = self._strategy._replicas.update(fn, (var, *args), kwargs)
        return result if group else (result,)

    def reduce_to(
        self, reduce_op: ReduceOp | str, value: Any, destinations: Any, options: Any = None
    ) -> Any:
        """Combines the replicas' values, for an `update`."""
        return self._strategy._replicas.reduce(reduce_op, value, None)

    def batch_reduce_to(
        self, reduce_op: ReduceOp | str, value_destination_pairs: Any, options: Any = None
    ) -> list[Any]:
        """`reduce_to` for several values."""
        return self.reduce_to(reduce_op, [value for value, _ in value_destination_pairs], None)

    def call_for_each_replica(
        self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Keywords = None
    ) -> Any:
        """The same as `strategy.run`."""
        return self._strategy.run(fn, args, kwargs)

    def colocate_vars_with(self, colocate_with_variable: Any) -> Any:
        """A block whose new Variables go on the strategy's device, as that Variable did."""
        device = self._strategy._device
        return devices.device(device) if device else contextlib.nullcontext()

    def _in_multi_worker_mode(self) -> bool:
        return self._strategy._group is not None and self._strategy._group.workers.count > 1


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
        return self._strategy._replicas.own_number()

    @public
    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        """Combines `value` over the replicas, and gives each the result."""
        return self._strategy._replicas.reduce(reduce_op, value, None)

    @public
    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """Joins `value` of all replicas along `axis`, and gives each the result."""
        return self._strategy._replicas.gather(value, axis)

    @public
    def merge_call(
        self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Keywords = None
    ) -> Any:
        """Calls `merge_fn(strategy, ...)` on the values of all replicas."""
        return self._strategy._replicas.merge_call(merge_fn, args, kwargs)


def xla_device(name: Any) -> str:
    with devices.device(name):
        return devices.scope.device if devices.is_xla(devices.scope.device) else ""


class OneDeviceStrategy(Strategy):
    """Runs each step on the named device."""

    def __init__(self, device: str) -> None:
        self._device = xla_device(device)


class TPUStrategy(Strategy):
    """Fails as it does in TensorFlow on a machine with no TPU, since scripts catch that."""

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        raise no_tpu()


@functools.cache
def _default() -> Strategy:
    return Strategy()


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or the default one."""
    return here.strategy or _default()


def has_strategy() -> bool:
    """Whether this is the scope of a strategy other than the default."""
    return here.strategy is not None


def in_cross_replica_context() -> bool:
    """Whether this is a strategy's scope, outside its `run`."""
    return not here.in_replica


def get_replica_context() -> ReplicaContext | None:
    """The replica that is running, or None in a strategy's scope outside its `run`."""
    return ReplicaContext(get_strategy()) if here.in_replica else None


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Makes a strategy the current one from here on, or with None, the default one."""
    former = get_strategy()._replicas.creators
    others = tuple(creator for creator in this_thread.creators if creator not in former)
    here.strategy, here.in_replica = strategy, strategy is None
    this_thread.creators = others + get_strategy()._replicas.creators


def strategy_supports_no_merge_call() -> bool:
    """Whether replicas may update Variables without meeting first."""
    return True


def maybe_merge_call(fn: Callable[..., Any], strategy: Strategy, *args: Any, **kwargs: Any) -> Any:
    """Calls `fn(strategy, ...)` where it may update Variables."""
    return fn(strategy, *args, **kwargs)
