"""`tqdm` in a compiled function. The code counts, and calls Python only when the bar is due."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.protocols import StagedProducer
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, PYTHON, TensorType, object_scalar
from headrace._src.prims.cells import Read, Write
from headrace._src.pylang import iteration, staged_iterators
from headrace._src.pylang.mutation_log import Scope
from headrace._src.pylang.places import Place
from headrace._src.pylang.staged_iterators import Block, Consumer, Stream
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast, convert

_COUNT, _DUE, _FIRST_FIGURE = range(3)
_MOST_FIGURES = 16
# The count, the count at which to call Python, and a postfix's numbers, each with a flag.
_FIGURE = TensorType(dtypes.float64), types.BOOL
_CELLS = types.handle(types.CELLS, [INDEX, INDEX, *_FIGURE * _MOST_FIGURES])


def staged_tqdm(callee: Any) -> Callable[..., Any] | None:
    """What a trace calls in place of a class of tqdm, or of its `trange`."""
    base = getattr(sys.modules.get("tqdm.std"), "tqdm", None)
    if base is None:
        return None
    if isinstance(callee, type):
        return functools.partial(_open, callee) if issubclass(callee, base) else None
    if callee.__name__ == "trange" and str(callee.__module__).partition(".")[0] == "tqdm":
        return functools.partial(_open_range, sys.modules[callee.__module__].tqdm)
    return None


def _open(
    kind: type, iterable: Any = None, desc: Any = None, total: Any = None, **options: Any
) -> Bar:
    if total is None and iterable is not None:
        total = _length_of(iterable)
    make = functools.partial(kind, desc=desc, **options)
    return (BarOverStream if staged_iterators.is_staged(iterable) else BarOverItems)(
        make, total, iterable
    )


def _open_range(kind: type, *bounds: Any, **options: Any) -> Bar:
    is_staged = any(isinstance(bound, Operand) for bound in bounds)
    return _open(kind, (staged_iterators.python_range if is_staged else range)(*bounds), **options)


def _length_of(items: Any) -> Any:
    if hasattr(items, "cardinality"):
        return items.cardinality()
    if isinstance(items, staged_iterators.Counted):
        return items.count
    if isinstance(items, Operand):
        return shaping.dims_of(convert(items))[0]
    return len(items) if hasattr(type(items), "__len__") else None


class _Display:
    """The real bar of one run. It closes when the compiled code lets go of it, however that is."""

    def __init__(self, bar: Any, figures: dict[str, type]) -> None:
        self.bar, self._figures = bar, figures
        blanks = [np.zeros((), type_.dtype.numpy) for type_ in _CELLS.contents]
        self.cells = Handle(_CELLS, blanks)
        self.postfix: dict[str, Any] = {}
        self._count, self._stride, self._moment = 0, 1, time.monotonic()

    def show(self) -> int:
        """Brings the bar up to date, and gives the count at which it will next be due."""
        fields = self.cells.fields()
        for place, (name, kind) in enumerate(self._figures.items()):
            value, is_set = fields[_FIRST_FIGURE + 2 * place :][:2]
            if is_set:
                self.postfix[name] = kind(value)
        if self.postfix:
            self.bar.set_postfix(self.postfix, refresh=False)
        count, moment = int(fields[_COUNT]), time.monotonic()
        self.bar.update(count - self._count)
        rate = (count - self._count) / max(moment - self._moment, 1e-9)
        wanted = int(rate * getattr(self.bar, "mininterval", 1.0))
        self._stride = max(1, min(wanted, 2 * max(self._stride, count - self._count)))
        self._count, self._moment = count, moment
        return count + self._stride

    def __del__(self) -> None:
        with contextlib.suppress(Exception):  # The interpreter may be on its way out.
            self.show()
            self.bar.close()


class Bar:
    """Stands for a tqdm while tracing. A method not written here is a call to Python each time."""

    def __init__(self, make: Callable[..., Any], total: Any, items: Any) -> None:
        figures: dict[str, type] = {}

        def open_bar(length: np.ndarray) -> list[np.ndarray]:
            display = _Display(make(total=int(length) if length >= 0 else None), figures)
            return [object_scalar(display), object_scalar(display.cells)]

        length = _as_count(-1 if total is None else total)
        self._display, self._cells = host_call(
            open_bar, [length], [TensorType(PYTHON), TensorType(_CELLS)]
        )
        self._figures, self._items = figures, items

    def _call(self, action: Callable[..., Any], *tensors: Tensor) -> None:
        def call_bar(display: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
            due = display.item().show()
            action(display.item(), *arrays)
            return [np.array(due, np.int64)]

        (due,) = host_call(call_bar, [self._display, *tensors], [INDEX])
        bind(Write, self._cells, due, field=_DUE)

    def update(self, n: Any = 1) -> None:
        count = self.n + _as_count(n)
        bind(Write, self._cells, count, field=_COUNT)
        is_due = count >= bind(Read, self._cells, field=_DUE)
        regions.either(is_due, lambda: self._call(lambda display: None) or [], list)  # type: ignore[func-returns-value]

    @property
    def n(self) -> Tensor:
        return bind(Read, self._cells, field=_COUNT)

    def set_postfix(self, ordered_dict: Any = None, refresh: bool = True, **named: Any) -> None:
        """A number costs a store. Text and arrays cost a call to Python."""
        for name, value in {**(ordered_dict or {}), **dict(sorted(named.items()))}.items():
            self._set_figure(name, convert(value))

    def _set_figure(self, name: str, value: Tensor) -> None:
        kind = {"b": bool, "i": int, "u": int, "f": float}.get(value.dtype.kind)
        has_room = name in self._figures or len(self._figures) < _MOST_FIGURES
        if kind is None or value._type.shape != () or not has_room:
            self._call(lambda display, x: display.postfix.update({name: _text(x)}), value)
            return
        self._figures[name] = kind if self._figures.get(name, kind) is kind else float
        field = _FIRST_FIGURE + 2 * list(self._figures).index(name)
        bind(Write, self._cells, cast(value, dtypes.float64), field=field)
        bind(Write, self._cells, convert(True), field=field + 1)

    def __getattr__(self, name: str) -> Any:
        if name not in ("close", "refresh", "clear", "write") and not name.startswith("set_"):
            raise AttributeError(f"A progress bar in a compiled function has no `{name}`.")
        return lambda *a, **k: self._call(lambda display: getattr(display.bar, name)(*a, **k))

    def __enter__(self) -> Bar:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def _counting(self, consume: Consumer) -> Consumer:
        def counted(item: Any) -> None:
            consume(item)
            self.update()

        return counted


class BarOverItems(Bar, StagedProducer):
    """A bar over what Python iterates, or over nothing."""

    def _push(self, consume: Consumer, scope: Scope, exits: iteration.Exits) -> None:
        iteration.for_each(self._items, self._counting(consume), scope, exits)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        for item in self._items:
            yield item
            self.update()


class BarOverStream(Stream, Bar):
    """A bar over a dataset, a tensor or a range of tensors."""

    def __init__(self, make: Callable[..., Any], total: Any, items: Any) -> None:
        Bar.__init__(self, make, total, items)
        self._stream = staged_iterators.stream_of(items)
        self.is_counted = self._stream.is_counted

    @property
    def length(self) -> int | None:  # type: ignore[override]
        return self._stream.length

    def places(self) -> list[Place]:
        return self._stream.places()

    def has_more(self) -> Any:
        return self._stream.has_more()

    def advance(self, consume: Consumer, end: Block, scope: Scope) -> None:
        self._stream.advance(self._counting(consume), end, scope)


def _as_count(number: Any) -> Tensor:
    if isinstance(number, float):
        number = int(number) if np.isfinite(number) else -1
    return shaping.as_shape(cast(convert(number, hint=dtypes.int64), dtypes.int64), ())


def _text(array: np.ndarray) -> str:
    value = array[()]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
