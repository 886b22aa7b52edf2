"""TensorFlow 1's ways to ask about a dataset's elements."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nests


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """The structure of an element, with the shape of each part."""
    return nests.map_structure(lambda spec: spec.shape, dataset_or_iterator.element_spec)


def get_output_types(dataset_or_iterator: Any) -> Any:
    """The structure of an element, with the dtype of each part."""
    return nests.map_structure(lambda spec: spec.dtype, dataset_or_iterator.element_spec)


def make_one_shot_iterator(dataset: Any) -> Any:
    """The same as `iter(dataset)`."""
    return iter(dataset)
