"""Tables of what became of TensorFlow 1's names. A name in none of them is as it was."""

from __future__ import annotations

# Namespaces that are TensorFlow 2's own.
SAME_NAMESPACES = """
    audio autograph bitwise compat config distribute dtypes errors experimental keras lookup
    nest quantization ragged raw_ops sets signal spectral sysconfig test train version
""".split()

# The namespace in which each of these top-level names is now found.
_LEFT_THE_TOP = {
    "math": """
        angle betainc bincount ceil confusion_matrix conj count_nonzero cumprod digamma
        erf erfc expm1 floordiv floormod igamma igammac imag invert_permutation is_finite is_inf
        is_nan is_non_decreasing is_strictly_increasing lbeta lgamma log log1p log_sigmoid
        logical_xor mod polygamma real reciprocal rint rsqrt segment_max segment_mean segment_min
        segment_prod segment_sum squared_difference unsorted_segment_max unsorted_segment_mean
        unsorted_segment_min unsorted_segment_prod unsorted_segment_sqrt_n unsorted_segment_sum zeta
    """,
    "linalg": "cholesky cholesky_solve cross global_norm qr svd trace",
    "io": """
        FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_base64
        decode_compressed decode_csv decode_raw deserialize_many_sparse encode_base64 matching_files
        parse_example parse_single_example parse_single_sequence_example parse_tensor read_file
        serialize_many_sparse serialize_sparse serialize_tensor write_file
    """,
    "debugging": """
        assert_greater_equal assert_integer assert_less_equal assert_near assert_negative
        assert_non_negative assert_non_positive assert_none_equal assert_positive
        assert_proper_iterable assert_rank_at_least assert_rank_in assert_same_float_dtype
        assert_scalar assert_type check_numerics is_numeric_tensor
    """,
    "quantization": """
        fake_quant_with_min_max_args fake_quant_with_min_max_vars
        fake_quant_with_min_max_vars_per_channel
    """,
    "signal": "fft fft2d fft3d ifft ifft2d ifft3d",
    "strings": "reduce_join regex_replace substr",
    "nn": "depth_to_space space_to_depth",
    "random": "truncated_normal",
    "errors": "OpError",
    "version": "VERSION",
}
# Top-level names that had a namespace's name in front of them: `random_normal`.
_PREFIXED = {
    ("random_", "random"): "gamma normal poisson shuffle uniform",
    ("matrix_", "linalg"): "band_part diag diag_part set_diag solve triangular_solve",
    ("string_", "strings"): """
        join strip to_hash_bucket to_hash_bucket_fast to_hash_bucket_strong to_number
    """,
    ("sparse_", "sparse"): """
        add concat fill_empty_rows mask maximum minimum reduce_max reduce_sum reorder reset_shape
        reshape retain segment_mean segment_sqrt_n segment_sum slice softmax split to_indicator
        transpose
    """,
}

# For each old path, today's.
MOVED = {
    **{name: f"{home}.{name}" for home, names in _LEFT_THE_TOP.items() for name in names.split()},
    **{
        prefix + name: f"{home}.{name}"
        for (prefix, home), names in _PREFIXED.items()
        for name in names.split()
    },
    **{
        f"debugging.is_{what}": f"math.is_{what}"
        for what in ("finite", "inf", "nan", "non_decreasing", "strictly_increasing")
    },
    **{
        f"nn.{kind}_candidate_sampler": f"random.{kind}_candidate_sampler"
        for kind in ("log_uniform", "uniform")
    },
    **{f"tensor_scatter_{how}": f"tensor_scatter_nd_{how}" for how in ("add", "sub", "update")},
    "arg_max": "argmax",
    "arg_min": "argmin",
    "batch_to_space_nd": "batch_to_space",
    "diag": "linalg.tensor_diag",
    "diag_part": "linalg.tensor_diag_part",
    "div_no_nan": "math.divide_no_nan",
    "extract_image_patches": "image.extract_patches",
    "floor_div": "math.floordiv",
    "lin_space": "linspace",
    "matrix_determinant": "linalg.det",
    "matrix_inverse": "linalg.inv",
    "matrix_solve_ls": "linalg.lstsq",
    "matrix_transpose": "linalg.matrix_transpose",
    "multinomial": "random.categorical",
    "random_crop": "image.random_crop",
    "reverse_v2": "reverse",
    "self_adjoint_eig": "linalg.eigh",
    "self_adjoint_eigvals": "linalg.eigvalsh",
    "set_random_seed": "random.set_seed",
    "sparse_tensor_dense_matmul": "sparse.sparse_dense_matmul",
    "sparse_tensor_to_dense": "sparse.to_dense",
    "spectral": "signal",
    "verify_tensor_all_finite": "debugging.assert_all_finite",
    "where_v2": "where",
    "gfile.Copy": "io.gfile.copy",
    "gfile.DeleteRecursively": "io.gfile.rmtree",
    "gfile.Exists": "io.gfile.exists",
    "gfile.FastGFile": "io.gfile.GFile",
    "gfile.GFile": "io.gfile.GFile",
    "gfile.Glob": "io.gfile.glob",
    "gfile.IsDirectory": "io.gfile.isdir",
    "gfile.ListDirectory": "io.gfile.listdir",
    "gfile.MakeDirs": "io.gfile.makedirs",
    "gfile.MkDir": "io.gfile.mkdir",
    "gfile.Open": "io.gfile.GFile",
    "gfile.Remove": "io.gfile.remove",
    "gfile.Rename": "io.gfile.rename",
    "gfile.Stat": "io.gfile.stat",
    "gfile.Walk": "io.gfile.walk",
    "image.extract_image_patches": "image.extract_patches",
    "image.resize_image_with_crop_or_pad": "image.resize_with_crop_or_pad",
    "image.transpose_image": "image.transpose",
    "linalg.transpose": "linalg.matrix_transpose",
    "nn.avg_pool_v2": "nn.avg_pool",
    "nn.max_pool_v2": "nn.max_pool",
    "nn.ctc_beam_search_decoder_v2": "nn.ctc_beam_search_decoder",
    "nn.ctc_loss_v2": "nn.ctc_loss",
    "nn.softmax_cross_entropy_with_logits_v2": "nn.softmax_cross_entropy_with_logits",
    "random.multinomial": "random.categorical",
    "random.set_random_seed": "random.set_seed",
    "random.stateless_multinomial": "random.stateless_categorical",
    "sparse.matmul": "sparse.sparse_dense_matmul",
}

# Moved names that have today's parameters, although the op's own old name has others.
WITH_NEW_PARAMETERS = {"batch_to_space_nd", "nn.avg_pool_v2", "nn.max_pool_v2"}

_REDUCING = "input_tensor axis keepdims name reduction_indices=axis keep_dims=keepdims"
_POOLING = "value=input ksize strides padding data_format name input"
_TRANSPOSING = "value=input filter=filters output_shape strides padding data_format name input"
_PARSING = "serialized features name example_names"
_SPARSE_REDUCING = "sp_input axis keepdims reduction_axes=axis keep_dims=keepdims"

# The old parameters of an op, in their order, by its old paths or else by today's.
# `a=b` was a name for `b`, and `-a` changes no result.
PARAMETERS = {
    **{
        f"reduce_{kind} math.reduce_{kind}": _REDUCING
        for kind in "all any logsumexp max mean min prod sum".split()
    },
    **{
        f"assert_{kind} debugging.assert_{kind}": "x y -data summarize message name"
        for kind in "equal greater greater_equal less less_equal none_equal".split()
    },
    **{
        f"assert_{kind} debugging.assert_{kind}": "x -data summarize message name"
        for kind in "negative non_negative non_positive positive".split()
    },
    "assert_rank debugging.assert_rank debugging.assert_rank_at_least": """
        x rank -data -summarize message name
    """,
    "argmax math.argmax argmin math.argmin": "input axis name dimension=axis output_type",
    "arg_max arg_min": "input dimension=axis output_type name",
    "batch_to_space": "input crops block_size=block_shape name block_shape",
    "extract_image_patches image.extract_image_patches": """
        images ksizes=sizes strides rates padding name sizes
    """,
    "gradients": """
        ys xs grad_ys name -colocate_gradients_with_ops gate_gradients aggregation_method
        stop_gradients unconnected_gradients
    """,
    "hessians": "ys xs name -colocate_gradients_with_ops gate_gradients aggregation_method",
    "io.serialize_many_sparse io.serialize_sparse": "sp_input name out_type",
    "nn.max_pool_with_argmax": """
        input ksize strides padding data_format Targmax=output_dtype name output_dtype
        include_batch_in_index
    """,
    "sparse.split": "-keyword_required sp_input num_split axis name split_dim=axis",
    "shape size": "input name out_type",
    "tuple": "tensors name control_inputs",
    "ones_like zeros_like": "tensor=input dtype name -optimize",
    "nn.depth_to_space nn.space_to_depth": "input block_size name data_format",
    "io.parse_example io.parse_single_example": _PARSING,
    "nn.avg_pool nn.avg_pool2d nn.max_pool": _POOLING,
    "nn.conv2d_transpose nn.conv3d_transpose": f"{_TRANSPOSING} filters dilations",
    "nn.softmax math.softmax nn.log_softmax math.log_softmax": "logits axis name dim=axis",
    "sparse.reduce_max sparse.reduce_sum": _SPARSE_REDUCING,
    **{
        f"sparse.segment_{kind}": "data indices segment_ids name num_segments sparse_gradient"
        for kind in ("mean", "sqrt_n", "sum")
    },
    **{f"gfile.{name}": "filename=path" for name in ("Exists", "Remove", "Stat")},
    **{
        f"gfile.{name}": "dirname=path"
        for name in "DeleteRecursively IsDirectory ListDirectory MakeDirs MkDir".split()
    },
    "gfile.Copy": "oldpath=src newpath=dst overwrite",
    "gfile.Glob": "filename=pattern",
    "gfile.Rename": "oldname=src newname=dst overwrite",
    "gfile.Walk": "top in_order=topdown",
    "debugging.assert_all_finite": "t=x msg=message name x message",
    "debugging.assert_near": "x y rtol atol -data summarize message name",
    "debugging.assert_rank_in": "x ranks -data -summarize message name",
    "debugging.assert_scalar": "tensor name message",
    "boolean_mask": "tensor mask name axis",
    "math.confusion_matrix": "labels predictions num_classes dtype name weights",
    "nn.conv1d": """
        value=input filters stride padding -use_cudnn_on_gpu data_format name input dilations
    """,
    "nn.conv2d": """
        input filter=filters strides padding -use_cudnn_on_gpu data_format dilations name filters
    """,
    "nn.conv3d": "input filter=filters strides padding data_format dilations name filters",
    "convert_to_tensor": "value dtype name preferred_dtype=dtype_hint dtype_hint",
    "nn.convolution": """
        input filter=filters padding strides dilation_rate=dilations name data_format filters
        dilations
    """,
    "math.count_nonzero": """
        input_tensor=input axis keepdims dtype name reduction_indices=axis keep_dims=keepdims input
    """,
    "device": "device_name_or_function=device_name",
    "nn.crelu": "features name axis",
    "image.crop_and_resize": """
        image boxes box_ind=box_indices crop_size method extrapolation_value name box_indices
    """,
    "io.decode_csv": """
        records record_defaults field_delim use_quote_delim name na_value select_cols
    """,
    "io.decode_raw": "input_bytes out_type little_endian name bytes=input_bytes",
    "nn.depthwise_conv2d": "input filter strides padding rate=dilations name data_format dilations",
    "expand_dims": "input axis name dim=axis",
    "gather": "params indices validate_indices name axis batch_dims",
    "gather_nd": "params indices name batch_dims bad_indices_policy",
    "nn.in_top_k math.in_top_k": "predictions targets k name",
    "nn.moments": "x axes shift name keep_dims=keepdims keepdims",
    "multinomial random.multinomial": "logits num_samples seed name output_dtype=dtype",
    "norm linalg.norm": "tensor ord axis keepdims name keep_dims=keepdims",
    "pad": "tensor paddings mode name constant_values",
    "random.poisson": "lam shape dtype seed name",
    "nn.pool": """
        input window_shape pooling_type padding dilation_rate=dilations strides name data_format
        dilations
    """,
    "strings.reduce_join": """
        inputs axis keep_dims=keepdims separator name reduction_indices=axis keepdims
    """,
    "reverse_sequence": """
        input seq_lengths seq_axis batch_axis name seq_dim=seq_axis batch_dim=batch_axis
    """,
    "nn.separable_conv2d": """
        input depthwise_filter pointwise_filter strides padding rate=dilations name data_format
        dilations
    """,
    "nn.softmax_cross_entropy_with_logits_v2": "labels logits axis name dim=axis",
    "sparse.add": "a b threshold thresh=threshold",
    "sparse.concat": """
        axis sp_inputs name expand_nonconcat_dim=expand_nonconcat_dims concat_dim=axis
        expand_nonconcat_dims
    """,
    "squeeze": "input axis name squeeze_dims=axis",
    "random.stateless_multinomial": "logits num_samples seed output_dtype=dtype name",
    "strings.length": "input name unit",
    "strings.substr": "input pos len name unit",
    "strings.to_hash_bucket": "string_tensor=input num_buckets name input",
    "strings.to_number": "string_tensor=input out_type name input",
    "transpose": "a perm name conjugate",
    "nn.weighted_cross_entropy_with_logits": "labels logits pos_weight name targets=labels",
    "nn.weighted_moments": "x axes frequency_weights name keep_dims=keepdims keepdims",
}

# Today's op of the same path takes other arguments, or computes something else.
NOT_OFFERED = """
    image.draw_bounding_boxes image.extract_glimpse image.sample_distorted_bounding_box
    nn.batch_norm_with_global_normalization nn.fractional_avg_pool nn.fractional_max_pool
    nn.sufficient_statistics
""".split()
