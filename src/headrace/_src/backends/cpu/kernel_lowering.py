"""Machine code for the kernels of a schedule, and the dry runs that outlining asks for."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy, Scalar, Storage
from headrace._src.backends.cpu.elements import BLOCK, lane_type, memory_type
from headrace._src.backends.cpu.lowering import ENTRY, SIGNATURE, Lowering, Module
from headrace._src.backends.cpu.tensor_slots import TensorSlot
from headrace._src.core.errors import ResourceExhaustedError
from headrace._src.ir.nodes import Function, Op
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.kernel import target
from headrace._src.kernel.code import Code
from headrace._src.kernel.types import BOOL, BYTE, INT, Kind, pointer_to, size_of
from headrace._src.kernel.values import Val
from headrace._src.passes.symbolic_dims import Outcome, Symbols
from headrace._src.prims.schedules import KernelFunction
from headrace._src.runtime.records import is_inline
from headrace._src.runtime.schedules import LaunchRow


class _Length(Val):
    """A flat kernel serves long vectors too, so its loops must be ready for threads."""

    typical = 1 << 20


def lower_kernel(code: Code, kernel: KernelFunction) -> Module:
    """Defines `ENTRY`, which a schedule calls once it has checked the stack."""
    module = Module(code, [kernel.function])
    with code.define(ENTRY, BOOL, SIGNATURE) as (context, linkage, frame, row):
        lowering = _KernelLowering(module, context, linkage)
        lowering.kernel, lowering.row = kernel, row.to(pointer_to(LaunchRow))
        lowering.emit(kernel.function, frame, frame, kernel.function.result_types)
        module.stack_bytes = lowering.most_stack()
    return module


class _KernelLowering(Lowering):
    takes_locks = False
    kernel: KernelFunction
    row: Val

    def _place(self, frame: Val, number: int, type_: TensorType) -> TensorSlot:
        offsets = self.row.moved(size_of(LaunchRow) + 16 * number, pointer_to(INT))
        owner = None if is_inline(type_) else frame.moved(offsets[0], pointer_to(BLOCK))
        has_content = is_inline(type_) or type_.shape
        place = TensorSlot(type_, owner, frame + offsets[1] if has_content else None)
        place.length, place.has_all_dims = self.length, False
        return place

    def read_parameters(self, function: Function, frame: Val) -> None:
        kernel, parameters = self.kernel, function.parameters
        if kernel.is_flat:
            self.length = _Length(self.code, self.row.field("length")[0].ref, INT)
            self.frame.values[parameters[-1]] = Scalar(INDEX.dtype, self.length)
            parameters = parameters[:-1]
        self._operand_count = len(parameters)
        known: dict[int, Val] = {}
        for number, value in enumerate(parameters):
            place = self._place(frame, number, value.type)
            array = place.read(self.frame.own if number in kernel.donated else Storage)
            if number in kernel.donated and place.owner is not None:
                place.owner[0] = 0
            symbols = list(kernel.symbols[number]) if kernel.symbols else []
            if symbols and isinstance(array, Scalar):
                array.value = known.setdefault(symbols[0], array.value)
            elif symbols:
                array.dims = [
                    dim if isinstance(dim, int) else known.setdefault(symbols.pop(0), dim)
                    for dim in array.dims
                ]
            self.frame.values[value] = array
            self._note_size(array.dims)

    def _note_size(self, dims: Sequence[Any]) -> None:
        unknown = [dim for dim in dims if not isinstance(dim, int)]
        if len(unknown) == 1:
            rest = math.prod(dim for dim in dims if isinstance(dim, int))
            self.valid_multiples[unknown[0]] = max(rest, self.valid_multiples.get(unknown[0], 0))

    def result_places(self, frame: Val, types: Sequence[TensorType]) -> list[TensorSlot]:
        return [self._place(frame, self._operand_count + n, t) for n, t in enumerate(types)]

    def site_value(self, site: Any) -> Any:
        return self.row.field("first_site")[0] + site


class _DryCode(Code):
    """Leaves out the loops that threads would share, which is most of the work."""

    def outline(self, body: Callable[..., None], parameters: Sequence[Kind]) -> tuple[Val, Val]:
        nowhere = self.value(0, pointer_to(BYTE))
        return nowhere, nowhere


class _DryLowering(Lowering):
    may_fail = False
    sizes: set[Val]

    def check(self, ok: Any, text: str, *details: Any, error: Any = None) -> None:
        self.may_fail |= error is not ResourceExhaustedError and not self.code.value(ok).known

    def require_valid(self, dims: Sequence[Any]) -> None:
        self.may_fail |= any(isinstance(dim, Val) and dim not in self.sizes for dim in dims)


class DryRuns:
    """Lowers single ops into a function that is thrown away."""

    @functools.cached_property
    def _k(self) -> _DryLowering:
        code, function = _DryCode(target.host()), Function("dry_run")
        self._open = contextlib.ExitStack()
        context, linkage, self._pointer, _ = self._open.enter_context(
            code.define(ENTRY, BOOL, SIGNATURE)
        )
        k = _DryLowering(Module(code, [function]), context, linkage)
        k.begin(function)
        return k

    def _unknown(self, kind: Kind) -> Val:
        return self._pointer.to(pointer_to(kind))[0]

    def _operand(self, type_: TensorType, dims: list[Val]) -> Array:
        if not type_.shape:
            return Scalar(type_.dtype, dims[0] if dims else self._unknown(lane_type(type_.dtype)))
        shape = [dims.pop(0) if dim is None else dim for dim in type_.shape]
        data = self._pointer.to(pointer_to(memory_type(type_.dtype)))
        return Buffer(type_.dtype, shape, data, Storage(self._pointer.to(BLOCK)))

    def __call__(self, op: Op, symbols: tuple[Symbols, ...], sizes: frozenset[int]) -> Outcome:
        k = self._k
        given = [self._unknown(INT) for _ in {symbol for some in symbols for symbol in some}]
        operands = [
            self._operand(value.type, [given[symbol] for symbol in some])
            for value, some in zip(op.operands, symbols, strict=True)
        ]
        k.op, k.dying, k.frame.owned = op, [], {}
        k.may_fail, k.sizes = False, {given[symbol] for symbol in sizes}
        assert op.primitive.lower is not None
        made = op.primitive.lower(k, *operands, **op.attrs)
        results = made if op.primitive.multiple_results else [made]
        numbers: dict[object, int] = {value: number for number, value in enumerate(given)}
        found = []
        for value, array in zip(op.results, results, strict=True):
            dims = [d for d, static in zip(array.dims, value.shape, strict=True) if static is None]
            if value.type == INDEX:
                dims = [array.value if isinstance(array, Scalar) else None]
            keys = [dim if isinstance(dim, Val) else object() for dim in dims]
            found.append(tuple(numbers.setdefault(key, len(numbers)) for key in keys))
        first = results[0] if len(results) == 1 else None
        is_view = isinstance(first, Buffer) and first.storage is not None
        is_view = is_view and first is not None and first.storage is operands[0].storage
        # An op that declares that it raises may also do so through a kernel of the runtime.
        may_fail = k.may_fail or bool(op.primitive.effects) or op.primitive.cost is None
        return Outcome(
            tuple(found),
            may_fail=may_fail and bool(op.effects),
            allocates=not is_view and not isinstance(first, Lazy | Scalar),
            is_view=is_view,
            is_identity=first is operands[0],
        )
