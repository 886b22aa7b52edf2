"""Lets machine code decode the images that it can, so that their threads never need the GIL."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.passes.editing import Builder, rewrite
from headrace._src.prims.control import If


def decode_natively(function: Function) -> bool:
    """Changes the function, and returns whether it did."""
    if not any(op.primitive.name == "decode_image" for op in function.walk()):
        return False  # Then the codecs may not even have been imported.
    from headrace._src.prims.codecs.primitives import DecodeImage, DecodeUsualImage, usual_attrs

    def replace(build: Builder, op: Op) -> list[Value] | None:
        if op.primitive is not DecodeImage or op.operands[0].shape is None:
            return None
        if op.attrs["dtype"] is not dtypes.uint8 or op.attrs["frames"] not in ("one", "first"):
            return None
        facts = usual_attrs(op.attrs["channels"], op.attrs["options"])
        is_done, pixels = build(DecodeUsualImage, *op.operands, **facts)
        done, declined = Region(), Region()
        done.results = [pixels]
        declined.results = [Builder(declined, op)(DecodeImage, *op.operands, **op.attrs)]
        return list(build(If, is_done, then=done, otherwise=declined))

    return rewrite(function, replace)
