"""`tf.data.Options`: limits on threads, and hints. None of them changes the elements."""

from __future__ import annotations

import enum
import operator
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from headrace._src.data.engine.stage import Stage


class AutoShardPolicy(enum.IntEnum):
    """The values of `DistributeOptions.auto_shard_policy`."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class AutotuneAlgorithm(enum.Enum):
    """The values of `AutotuneOptions.autotune_algorithm`."""

    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


class ExternalStatePolicy(enum.Enum):
    """The values of `Options.experimental_external_state_policy`."""

    WARN = 0
    IGNORE = 1
    FAIL = 2


class _Settings:
    """Attributes of fixed names and classes. One that was not set is None, or its default."""

    _kinds: ClassVar[dict[str, type]]
    _defaults: ClassVar[dict[str, Any]] = {}
    _aliases: ClassVar[dict[str, str]] = {}
    _values: dict[str, Any]
    _is_frozen = False

    def __init_subclass__(cls) -> None:
        for name in (*cls._kinds, *cls._aliases):  # So that the class itself shows its options.
            setattr(cls, name, property(operator.methodcaller("__getattr__", name)))

    def __init__(self) -> None:
        groups = {name: kind() for name, kind in self._kinds.items() if issubclass(kind, _Settings)}
        vars(self)["_values"] = groups

    def _name(self, name: str) -> str:
        name = self._aliases.get(name, name)
        if name not in self._kinds:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}.")
        return name

    def __getattr__(self, name: str) -> Any:
        name = self._name(name)
        return self._values.get(name, self._defaults.get(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen:
            raise ValueError(
                "Mutating the result of `Dataset.options()` has no effect. Make new "
                "`tf.data.Options`, and pass them to `with_options`."
            )
        name = self._name(name)
        kind = self._kinds[name]
        if value is None and not issubclass(kind, _Settings):
            self._values.pop(name, None)
        elif isinstance(value, kind):
            self._values[name] = value
        else:
            raise TypeError(f"The option `{name}` must be a {kind.__name__}, and is {value!r}.")

    def __dir__(self) -> list[str]:
        return [*self._kinds, *self._aliases, "merge"]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in self._kinds
        )

    def __repr__(self) -> str:
        chosen = {name: x for name, x in self._values.items() if getattr(x, "_values", True)}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in chosen.items())})"

    def merge(self, options: Self) -> Self:
        """New options: these, and over them what is set in `options`."""
        if type(options) is not type(self):
            raise TypeError(f"Expected {type(self).__name__}, and got {options!r}.")
        merged = type(self)()
        for name, value in (self._values | options._values).items():
            is_group = isinstance(value, _Settings)
            merged._values[name] = self._values[name].merge(value) if is_group else value
        return merged

    def _frozen(self) -> Self:
        vars(self)["_is_frozen"] = True
        for value in self._values.values():
            if isinstance(value, _Settings):
                value._frozen()
        return self


class AutotuneOptions(_Settings):
    """`Options.autotune`. `cpu_budget` limits the workers of each stage that has AUTOTUNE."""

    _kinds: ClassVar = {
        "enabled": bool,
        "autotune_algorithm": AutotuneAlgorithm,
        **dict.fromkeys(
            ["cpu_budget", "ram_budget", "initial_parallelism", "min_parallelism"], int
        ),
    }


class DistributeOptions(_Settings):
    """`Options.experimental_distribute`, which is kept but steers nothing."""

    _kinds: ClassVar = {"auto_shard_policy": AutoShardPolicy, "num_devices": int}
    _defaults: ClassVar = {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(_Settings):
    """`Options.experimental_optimization`, which is kept but steers nothing."""

    _kinds: ClassVar = dict.fromkeys(
        """apply_default_optimizations filter_fusion filter_parallelization inject_prefetch
        map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
        parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion""".split(),
        bool,
    )


class ServiceOptions(_Settings):
    """`Options.experimental_service`, which is kept but steers nothing."""

    _kinds: ClassVar = {"pinned": bool}


class ThreadingOptions(_Settings):
    """`Options.threading`. `private_threadpool_size` limits the workers of each stage."""

    _kinds: ClassVar = {"max_intra_op_parallelism": int, "private_threadpool_size": int}


class Options(_Settings):
    """Settings that `Dataset.with_options` attaches to a pipeline."""

    _kinds: ClassVar = {
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "deterministic": bool,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "experimental_slack": bool,
        "experimental_symbolic_checkpoint": bool,
        "experimental_warm_start": bool,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _aliases: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }


def options_of(stage: Stage) -> Options:
    """Those of a stage and its sources, merged."""
    merged = Options()
    for options in [stage.options] if stage.options else map(options_of, stage.sources):
        merged = merged.merge(options)
    return merged
