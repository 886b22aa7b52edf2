"""`tf.nn`: activations, losses, convolution and pooling."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.distribute.losses import compute_average_loss, scale_regularization_loss
    from headrace._src.ops.linear.norms import l2_normalize
    from headrace._src.ops.neural.activations import (
        crelu,
        elu,
        gelu,
        leaky_relu,
        log_softmax,
        relu,
        relu6,
        selu,
        silu,
        softmax,
        softplus,
        softsign,
    )
    from headrace._src.ops.neural.activations import silu as swish
    from headrace._src.ops.neural.blocks import depth_to_space, space_to_depth
    from headrace._src.ops.neural.convolution import (
        atrous_conv2d,
        atrous_conv2d_transpose,
        conv1d,
        conv1d_transpose,
        conv2d,
        conv2d_transpose,
        conv3d,
        conv3d_transpose,
        conv_transpose,
        convolution,
        depthwise_conv2d,
        separable_conv2d,
    )
    from headrace._src.ops.neural.ctc import (
        collapse_repeated,
        ctc_beam_search_decoder,
        ctc_greedy_decoder,
        ctc_loss,
        ctc_unique_labels,
    )
    from headrace._src.ops.neural.dropout import dropout
    from headrace._src.ops.neural.embedding import embedding_lookup
    from headrace._src.ops.neural.losses import (
        in_top_k,
        l2_loss,
        log_poisson_loss,
        sigmoid_cross_entropy_with_logits,
        softmax_cross_entropy_with_logits,
        sparse_softmax_cross_entropy_with_logits,
        weighted_cross_entropy_with_logits,
    )
    from headrace._src.ops.neural.morphology import (
        dilation2d,
        erosion2d,
        local_response_normalization,
        max_pool_with_argmax,
    )
    from headrace._src.ops.neural.morphology import local_response_normalization as lrn
    from headrace._src.ops.neural.normalization import (
        batch_normalization,
        bias_add,
        moments,
        weighted_moments,
    )
    from headrace._src.ops.neural.pooling import (
        avg_pool,
        avg_pool1d,
        avg_pool2d,
        avg_pool3d,
        max_pool,
        max_pool1d,
        max_pool2d,
        max_pool3d,
        pool,
    )
    from headrace._src.ops.neural.sampled_losses import nce_loss, sampled_softmax_loss
    from headrace._src.ops.randomness.candidates import fixed_unigram_candidate_sampler
    from headrace._src.ops.reductions import zero_fraction
    from headrace._src.ops.sorting import top_k
    from headrace._src.ops.sparse.embedding import (
        embedding_lookup_sparse,
        safe_embedding_lookup_sparse,
    )
    from headrace._src.ops.transcendental import sigmoid, tanh
    from headrace.nn import experimental

_namespaces.equip_module(__name__)
