"""The many like columns of a table as one tensor.

A stage has code for each tensor of its element, so hundreds of them would take long to compile.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.computed import Computed, Tensors, flat_structure, staged_python
from headrace._src.data.engine.stage import Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.ir.types import TensorType, role_of
from headrace._src.prims.stacking import MANY
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor


class Packing(NamedTuple):
    """Each of `groups` has the places of the tensors that go together.

    They lie along `axis`, which follows those of batches. Large tensors go in boxes, and `boxed`
    has their type by the number of their group.
    """

    groups: list[list[int]]
    axis: int = 0
    boxed: Mapping[int, TensorType] = {}

    @staticmethod
    def of(structure: Structure, least_saved: int = MANY) -> Packing | None:
        """That of the small tensors, if it leaves at least so many fewer."""
        groups: list[list[int]] = []
        for type_, places in _alike(structure).items():
            is_small = element_buffer.stored_type(type_) is type_ and not role_of(type_.dtype)
            groups += [places] if is_small else [[place] for place in places]
        return Packing(groups) if len(structure.types) - len(groups) >= least_saved else None

    @staticmethod
    def with_boxes(structure: Structure) -> Packing | None:
        """That of all tensors, if there are many large ones. It is worth it for a buffer."""
        groups: list[list[int]] = []
        boxed: dict[int, TensorType] = {}
        for type_, places in _alike(structure).items():
            if element_buffer.stored_type(type_) is not type_ and not role_of(type_.dtype):
                boxed |= {len(groups): type_} if places[1:] else {}
            groups += [[place] for place in places] if role_of(type_.dtype) else [places]
        saved: int = sum([len(groups[number]) - 1 for number in boxed])
        return Packing(groups, 0, boxed) if saved >= MANY else None

    @property
    def is_wide(self) -> bool:
        return sum(map(len, self.groups)) - len(self.groups) >= MANY

    def structure(self, types: Sequence[TensorType]) -> Structure:
        """That of what `pack` gives."""

        def packed(group: list[int]) -> TensorType:
            kept = element_buffer.stored_type(types[group[0]])
            return kept.with_shape((len(group), *kept.dims)) if group[1:] else types[group[0]]

        return flat_structure([*map(packed, self.groups)])

    def pack(self, tensors: Tensors) -> list[Tensor]:
        return [
            shaping.stack([element_buffer.stored(tensors[n], tensors[n]._type) for n in group])
            if group[1:]
            else tensors[group[0]]
            for group in self.groups
        ]

    def unpack(self, tensors: Tensors) -> list[Tensor]:
        by_place: dict[int, Tensor] = {}
        for number, (group, x) in enumerate(zip(self.groups, tensors, strict=True)):
            rows = shaping.rows_of(shaping.move_axis(x, self.axis, 0)) if group[1:] else [x]
            if number in self.boxed:
                rows = [element_buffer.restored(box, self.boxed[number]) for box in rows]
            by_place.update(zip(group, rows, strict=True))
        return [by_place[place] for place in range(len(by_place))]


def _alike(structure: Structure) -> dict[TensorType, list[int]]:
    alike: dict[TensorType, list[int]] = {}
    for place, type_ in enumerate(structure.types):
        alike.setdefault(type_, []).append(place)
    return alike


class _Repacking(Computed):
    is_helper = True
    saved_as = ""

    def __init__(self, structure: Structure, source: Stage, packing: Packing) -> None:
        super().__init__(structure, source)
        self.packing, self.site, self.label = packing, source.site, source.label
        self.never_fails = source.never_fails


class Pack(_Repacking):
    def __init__(self, source: Stage, packing: Packing) -> None:
        super().__init__(packing.structure(source.structure.types), source, packing)

    def computed(self, tensors: Tensors) -> Tensors:
        return self.packing.pack(tensors)


class Unpack(_Repacking):
    def computed(self, tensors: Tensors) -> Tensors:
        return self.packing.unpack(tensors)

    def next(self, state: State) -> Step:
        if self.packing.boxed or not self.packing.is_wide:
            return staged_python(Computed.next)(self, state)
        given = state.upstream.next()  # Unpacked even at the end, as a branch costs code for each.
        return self.step(given.found, self.computed(given.tensors))
