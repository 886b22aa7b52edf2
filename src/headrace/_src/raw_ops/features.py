"""Entries for the ops behind preprocessing layers and quantized models."""

from headrace._src.ops import bucketing, quantization
from headrace._src.ops.images.warping import projective_transform
from headrace._src.raw_ops.table import direct

direct(
    Bucketize=bucketing.bucketize,
    UniqueV2=bucketing.unique_slices,
    UniqueWithCountsV2=bucketing.unique_slices_with_counts,
    ImageProjectiveTransformV3=projective_transform,
    FakeQuantWithMinMaxArgs=quantization.fake_quant_with_min_max_args,
    FakeQuantWithMinMaxVars=quantization.fake_quant_with_min_max_vars,
    FakeQuantWithMinMaxVarsPerChannel=quantization.fake_quant_with_min_max_vars_per_channel,
)
