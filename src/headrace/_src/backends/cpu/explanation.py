"""What `explain` prints: a summary of a program, then its ops against the user's lines."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence

from headrace._src.backends.cpu.kernel_lowering import lower_kernel
from headrace._src.backends.cpu.lowering import Module, all_ops
from headrace._src.core.sites import Site
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.printer import print_function
from headrace._src.kernel.code import Code
from headrace._src.passes.kernels import UNKNOWN_DIM
from headrace._src.prims.cells import Read
from headrace._src.prims.control import While
from headrace._src.prims.schedules import KernelFunction, Schedule, plans_in

_LOOP_PASSES = 10
_MOST_LINES = 5


def explain(module: Module) -> str:
    """`module` is the lowered program."""
    kernels = _kernels_of(module)
    notes = module.notes
    calls = [op for op in all_ops(module.functions) if "host call" in notes.get(op, ())]
    text = [kernels, f"Host calls: {len(calls)}"]
    text += [
        f"  {op.site.op or op.primitive}{op.site.quote() if op.site.line else ''}" for op in calls
    ]
    text.append(f"Memory: about {_in_units(_peak(module.functions[0], module))} of buffers at once")
    work: collections.Counter[Site] = collections.Counter()
    for function in module.functions:
        _add_work(function, module, work, 1)
    if total := work.total():
        text.append("Costliest lines, by the elements that they visit:")
        text += [f"  {n / total:4.0%}{site.quote()}" for site, n in work.most_common(_MOST_LINES)]
    text += [
        f"These estimates take {UNKNOWN_DIM} for an unknown dimension and {_LOOP_PASSES} passes "
        "for a loop. `tf.profile` measures.",
        "",
    ]

    def note(op: Op) -> str:
        return ", ".join(dict.fromkeys(notes.get(op, ())))

    text += [print_function(function, note, True, _expanded) for function in module.functions]
    return "\n".join(text)


def _kernels_of(module: Module) -> str:
    """Also gives the module what the lowering of its kernels finds out."""
    plans = plans_in(all_ops(module.functions))
    lowered: dict[KernelFunction, tuple[int, Module]] = {}
    for launch in (launch for plan in plans for launch in plan.launches):
        if launch.kernel not in lowered:
            code = Code(module.code.target)
            lowered[launch.kernel] = len(lowered), lower_kernel(code, launch.kernel)
        number, kernel = lowered[launch.kernel]
        originals = [inner for op in launch.ops for inner in op.walk()]
        for op, copy in zip(originals, all_ops(kernel.functions), strict=True):
            module.notes.setdefault(op, []).extend(kernel.notes.get(copy, ()))
            module.work[op] += kernel.work[copy]
        module.notes[launch.ops[-1]].append(f"kernel {number}")
    if not plans:
        return "Kernels: 0, as all of it is inline"
    return f"Kernels: {len(lowered)}, in {sum(len(plan.launches) for plan in plans)} launches"


def _expanded(region: Region) -> Sequence[Op]:
    """Its ops as they were before outlining."""
    runs = (op.attrs["plan"].item.ops if op.primitive is Schedule else [op] for op in region.ops)
    return [op for run in runs for op in run]


def _elements(value: Value) -> int:
    return math.prod(UNKNOWN_DIM if dim is None else dim for dim in value.shape or ())


def _is_free(op: Op) -> bool:
    return op.primitive.cost == 0 or op.primitive is Read or not op.operands


def _add_work(region: Region, module: Module, work: collections.Counter[Site], times: int) -> None:
    for op in _expanded(region):
        for inner in op.regions:
            _add_work(inner, module, work, times * (_LOOP_PASSES if op.primitive is While else 1))
        if op.site.line and not op.regions and not _is_free(op):
            sizes = map(_elements, op.results if op.primitive.cost else (*op.operands, *op.results))
            work[Site(*op.site[:2])] += times * max([module.work[op], *sizes])


def _peak(region: Region, module: Module) -> int:
    """In bytes. A fused value has no buffer, and keeps those of its operands."""
    ops = _expanded(region)
    last_use = dict.fromkeys(region.results, len(ops))
    changes = [0] * (len(ops) + 2)
    for place, op in reversed(list(enumerate(ops))):
        notes = module.notes.get(op, ())
        end = max([place, *(last_use.get(value, place) for value in op.results)])
        has_buffer = not _is_free(op) and not {"fused", "fused by rows", "in place"} & {*notes}
        for value in op.inputs():
            last_use[value] = max(last_use.get(value, 0), place if has_buffer else end)
        for value in op.results if has_buffer else ():
            changes[place] += _elements(value) * value.type.dtype.size
            changes[last_use.get(value, place) + 1] -= _elements(value) * value.type.dtype.size
    peak = held = 0
    for op, change in zip(ops, changes, strict=False):
        held += change
        peak = max([peak, held, *(held + _peak(inner, module) for inner in op.regions)])
    return peak


def _in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} GB"
