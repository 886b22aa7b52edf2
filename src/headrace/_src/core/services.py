"""What the lower layers need from higher ones, which they may not import.

Each need is declared here with its interface, and `wiring.py` says who meets it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from headrace._src.core.errors import UnknownRankError

_T = TypeVar("_T")


class Service(Generic[_T]):
    """Calling it gives its provider, which is imported on first use."""

    def __init__(self) -> None:
        self._load: Callable[[], _T]
        self.loaded: _T | None = None

    def provide(self, load: Callable[[], _T]) -> None:
        self._load = load

    def __call__(self) -> _T:
        if self.loaded is None:
            self.loaded = self._load()
        return self.loaded


class WithoutRanks(Protocol):
    def __call__(self, function: Any, args: Any, kwargs: Any, error: UnknownRankError, /) -> Any:
        """Stages a public call that failed for want of a rank, or raises its error again."""


class CallPython(Protocol):
    def __call__(
        self, function: Callable[..., Any], operands: Sequence[Any], types: Sequence[Any], /
    ) -> Sequence[Any]:
        """Stages a call of `function` on eager tensors, which gradients go through."""


class Accelerators(Protocol):
    """The back end for devices other than the CPU."""

    def devices_of(self, kind: str, at_least: int = 1) -> Sequence[object]:
        """This machine's devices of a kind, such as "GPU". It may make that many of "XLA_CPU"."""

    def mesh_for(self, names: Sequence[str]) -> Any:
        """The devices of a strategy's replicas as one, or None if some are missing."""

    def step_on_mesh(self, function: Any, mesh: Any, in_turns: Any) -> Any:
        """What runs a replica's IR function on all devices of a mesh, or why nothing can."""

    def join_workers(self, addresses: Sequence[str], number: int) -> Any:
        """Connects to the other processes of a cluster."""

    def plan_for(self, function: Any, around: str) -> Any:
        """How an IR function runs inside the named device: it has `run` and `explain`."""

    def place(self, handle: Any, device_name: str) -> None:
        """Moves a new Variable's cell to a device, if that can hold it."""

    def device_named(self, name: str) -> Any:
        """The `buffers.Device` with a name such as "GPU:0"."""

    def run_op(self, device: str, primitive: Any, types: Any, operands: Any, attrs: Any) -> Any:
        """What `buffers.Device.launch` does."""

    def settle(self) -> None:
        """Raises the error of any launch of this thread that has failed."""

    def wait(self) -> None:
        """`settle`, and returns when the devices are idle."""


class Decompositions(Protocol):
    """Applies the `decompose` rule of a primitive, which builds with tensors."""

    def evaluate(self, primitive: Any, arrays: Sequence[Any], attrs: dict[str, Any], /) -> Any: ...
    def traced(self, op: Any, /) -> Any: ...
    def differentiate(self, primitive: Any, step: Any, upstream: Any, /) -> list[Any]: ...


is_compiler_loaded = False  # The JIT sets it, once LLVM's import has been paid for.
decompositions: Service[Decompositions] = Service()
# Loads the runtime, which then takes over `floats.run`.
load_runtime: Service[Callable[[], None]] = Service()
# Runs a primitive as machine code, given its operands' types and arrays, and its attributes.
run_kernel: Service[Callable[..., Sequence[Any]]] = Service()
# Runs a primitive on arrays as machine code if the compiler is loaded, and otherwise gives None.
ready_kernel: Service[Callable[[Any, Sequence[Any], dict[str, Any]], Any]] = Service()
without_ranks: Service[WithoutRanks] = Service()
call_python: Service[CallPython] = Service()
accelerators: Service[Accelerators] = Service()
read_file: Service[Callable[[str | bytes], bytes]] = Service()  # It takes a path or a URL.
