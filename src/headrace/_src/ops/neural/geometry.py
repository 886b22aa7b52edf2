"""The arguments that convolution and pooling share: data formats, sizes for each axis, padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.core.errors import ShapeError, UnimplementedError
from headrace._src.prims.windows import Margins, Padding, Slide, padded_extent
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.shaping import Dim, rank_of


class Format(NamedTuple):
    """Where the channels of a batch of signals with `rank` spatial axes are."""

    rank: int
    channels_first: bool

    @staticmethod
    def of(data_format: str | None, rank: int) -> Format:
        if not 1 <= rank <= 3:
            raise ShapeError(f"There must be 1, 2 or 3 spatial dimensions, not {rank}.")
        space = "DHW"[-rank:]
        names = (f"N{space}C", f"NC{space}")
        if data_format not in (None, *names) and (rank, data_format) not in _OLD_NAMES:
            raise ShapeError(f"`data_format` must be one of {names}, and is {data_format!r}.")
        return Format(rank, data_format is not None and data_format.startswith("NC"))

    def in_order(self, items: Sequence[Any]) -> list[Any]:
        """One item for each axis, reordered to batch, space, channels."""
        return [items[0], *items[2:], items[1]] if self.channels_first else list(items)

    def to_channels_last(self, x: Tensor) -> Tensor:
        if rank_of(x) != self.rank + 2:
            raise ShapeError(f"The input must have rank {self.rank + 2}, not shape {x.shape}.")
        return shaping.move_axis(x, 1, self.rank + 1) if self.channels_first else x

    def from_channels_last(self, x: Tensor) -> Tensor:
        return shaping.move_axis(x, self.rank + 1, 1) if self.channels_first else x

    def for_every_axis(self, sizes: Any, name: str) -> list[int]:
        """Sizes for batch, space and channels, from one, or one for each spatial axis, or all."""
        given = shaping.to_dims(1 if sizes is None else sizes)
        numbers = [shaping.to_int(size, f"`{name}`") for size in given]
        if any(number < 1 for number in numbers):
            raise ShapeError(f"`{name}` must be positive, and is {numbers}.")
        if len(numbers) == self.rank + 2:
            return self.in_order(numbers)
        if len(numbers) not in (1, self.rank):
            raise ShapeError(
                f"`{name}` must have length 1, {self.rank} or {self.rank + 2}, and is {numbers}."
            )
        return [1, *numbers * (self.rank // len(numbers)), 1]

    def for_space(self, sizes: Any, name: str) -> tuple[int, ...]:
        batch, *space, channels = self.for_every_axis(sizes, name)
        if (batch, channels) != (1, 1):
            raise UnimplementedError(f"`{name}` must be 1 for the batch and the channels.")
        return tuple(space)

    def slide(self, strides: Any, dilations: Any) -> Slide:
        return Slide(self.for_space(strides, "strides"), self.for_space(dilations, "dilations"))

    def padding(
        self, padding: Any, space: Sequence[Dim], window: Sequence[Dim], slide: Slide
    ) -> Padding:
        """The padding as primitives take it. The windows must then fit."""
        found: Padding
        if isinstance(padding, list | tuple):
            found = tuple(self._explicit_margins(padding))
        elif padding in ("SAME", "VALID"):
            found = "SAME" if padding == "SAME" else ((0, 0),) * len(space)
        else:
            raise ShapeError(f'`padding` must be "SAME", "VALID" or a list, not {padding!r}.')
        text, spans = "A window of {} does not fit a dimension of {}.", slide.spans(window)
        for size, span, dim in zip(window, spans, space, strict=True):
            check_shape(size > 0, text, span, dim)
        if not isinstance(found, str):
            extent = padded_extent(space, list(found))
            for span, dim, stride in zip(spans, extent, slide.strides, strict=True):
                check_shape(span <= dim + stride, text, span, dim)
        return found

    def _explicit_margins(self, padding: Sequence[Any]) -> Margins:
        pairs = [tuple(shaping.to_int(n, "`padding`") for n in pair) for pair in padding]
        if len(pairs) != self.rank + 2 or any(len(p) != 2 or min(p) < 0 for p in pairs):
            raise ShapeError(f"`padding` needs two sizes of 0 or more for each axis, not {pairs}.")
        batch, *space, channels = self.in_order(pairs)
        if any((*batch, *channels)):
            raise ShapeError("The batch and the channels cannot be padded.")
        return space


_OLD_NAMES = ((1, "NHWC"), (1, "NCHW"))
