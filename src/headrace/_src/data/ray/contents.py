"""What a pipeline holds and does, as far as that decides whether it can leave this process."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._src.core.errors import StagingError
from headrace._src.core.sites import Site, explained
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.shuffling import EPOCHS, Epochs
from headrace._src.ir import types
from headrace._src.ir.nodes import Op
from headrace._src.prims.cells import Write
from headrace._src.prims.control import Call
from headrace._src.prims.pipelines import Erase
from headrace._src.tensor import random_keys
from headrace._src.tensor.box import Tensor


def refusal(why: str, fix: str, site: Site) -> ValueError:
    return ValueError(
        explained(f"This pipeline cannot be split among workers: {why}.", fix, site=site)
    )


def stages_in(stage: Stage) -> Iterator[Stage]:
    yield stage
    for source in stage.sources:
        yield from stages_in(source)


def held_by(stage: Stage, kind: type) -> list[Any]:
    """The attributes of a class that a pipeline's stages have, alone or in lists."""
    values = [value for each in stages_in(stage) for value in vars(each).values()]
    items = [x for value in values for x in (value if isinstance(value, list | tuple) else [value])]
    return [item for item in items if isinstance(item, kind)]


def _ops_of(callback: Callback) -> Iterator[Op]:
    """With those of the functions that it calls and of the datasets that it builds."""
    functions = [callback.traced.function]
    for function in functions:
        for op in function.walk():
            yield op
            if op.primitive is Erase:
                functions += [op.attrs["table"].start, op.attrs["table"].next]
            elif op.primitive is Call and op.attrs["callee"] not in functions:
                functions.append(op.attrs["callee"])


def _variables_of(callback: Callback) -> list[Tensor]:
    return [
        capture
        for capture in callback.traced.captures
        if types.role_of(capture.dtype) == types.VARIABLE
        and capture.dtype is not EPOCHS
        and not random_keys.is_stream(capture._value)
    ]


def reads_variables(stage: Stage) -> bool:
    return any(map(_variables_of, held_by(stage, Callback)))


def require_portable(stage: Stage) -> None:
    callbacks = held_by(stage, Callback)
    tensors = held_by(stage, Tensor) + [each.cells for each in held_by(stage, Epochs)]
    tensors += [capture for each in callbacks for capture in each.traced.captures]
    if any(not isinstance(tensor.cpu()._value, np.ndarray) for tensor in tensors):
        raise StagingError(
            explained(
                "`distribute` needs a pipeline whose values are known before the function runs.",
                "Build and distribute the dataset outside the compiled function, and pass it in.",
            )
        )
    for callback in callbacks:
        shared = {variable.dtype for variable in _variables_of(callback)}
        for op in _ops_of(callback) if shared else ():
            if op.primitive is Write and op.operands[0].type.dtype in shared:
                why = "it changes a Variable or a table, and each worker would change its own copy"
                raise refusal(why, "Do that in a `map` after `distribute`.", op.site)


def source_lines(stage: Stage) -> dict[str, list[str]]:
    """The user's lines that an error may quote, by file, since other machines lack the files."""
    sites = {each.site for each in stages_in(stage)}
    sites |= {op.site for callback in held_by(stage, Callback) for op in _ops_of(callback)}
    files: dict[str, list[str]] = {}
    for site in filter(lambda site: site.line, sites):
        lines = files.setdefault(site.file, [])
        lines += ["\n"] * (site.line - len(lines))
        lines[site.line - 1] = linecache.getline(site.file, site.line)
    return files
