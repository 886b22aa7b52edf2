"""Keras models that between them have each of its layers. Both libraries run this file."""

import functools

import numpy as np
from ops.table import array, sample
from saved_models.modules import vocabulary_file

CASES = {}
WORDS = array(["The mill, the race!", "a weir", "", "Mill mill pond and more"], "string")
IMAGES = sample("float32", 2, 8, 8, 3, low=0, high=1)
VOLUMES = sample("float32", 2, 4, 4, 4, 2)
STEPS = sample("float32", 3, 6, 4)
ROWS = sample("float32", 4, 5)
TOKENS = array([[3, 1, 8, 0, 0], [2, 0, 0, 0, 0], [4, 5, 6, 7, 1]], "int32")


def _export(build, example, unknown, tf, folder):
    keras = tf.keras
    keras.utils.set_random_seed(0)
    shape = [None if axis in unknown else size for axis, size in enumerate(example.shape)]
    x = tf.constant(example)
    inputs = keras.Input(shape[1:], dtype=x.dtype.name, name="x")
    outputs = tf.nest.flatten(build(keras, keras.layers, inputs))
    model = keras.Model(inputs, outputs if len(outputs) > 1 else outputs[0])
    for number, weight in enumerate(model.weights):
        if weight.dtype == "float32" and len(weight.shape) == 1:  # Zeros and ones hide mistakes.
            weight.assign(sample("float32", *weight.shape, low=0.1, high=1, seed=number))
    model.export(folder, verbose=False)

    def named(results):
        return {f"output_{at}": y for at, y in enumerate(tf.nest.flatten(results))}

    return [({"x": given}, named(model(given))) for given in (x, x[:1])]


def case(example, unknown=()):
    """`build(keras, layers, x)` gives the outputs. The batch's size is always unknown."""

    def register(build):
        CASES[f"keras_{build.__name__}"] = functools.partial(_export, build, example, unknown)
        return build

    return register


@case(ROWS)
def mlp(keras, layers, x):
    x = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Dense(8, "relu")(x)))
    return layers.Dense(3, "softmax")(x)


@case(IMAGES)
def convnet(keras, layers, x):
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", activation="relu")(x))
    x = layers.ReLU(6.0)(layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x)))
    return layers.Dense(3, "softmax")(layers.Flatten()(layers.MaxPool2D()(x)))


@case(ROWS)
def activations(keras, layers, x):
    names = """celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu
    log_sigmoid log_softmax mish relu6 selu sigmoid silu soft_shrink softplus softsign sparse_plus
    sparsemax squareplus tanh tanh_shrink""".split()
    others = layers.PReLU(), layers.ELU(0.5), layers.Softmax(), layers.ReLU(3, 0.1, 0.5)
    return [layer(x) for layer in (*map(layers.Activation, names), *others)]


@case(STEPS)
def normalisations(keras, layers, x):
    each = [
        *(layers.LayerNormalization(), layers.LayerNormalization([1, 2])),
        *(layers.GroupNormalization(2), layers.UnitNormalization(), layers.RMSNormalization()),
        *(layers.BatchNormalization(1), layers.SpectralNormalization(layers.Dense(2))),
        layers.Normalization(mean=[1.0, 2, 3, 4], variance=[4.0, 3, 2, 1]),
    ]
    return [layer(x) for layer in each]


@case(STEPS, unknown=[1])
def sequences(keras, layers, x):
    each = [
        *(layers.Conv1D(3, 2, padding="causal", dilation_rate=2), layers.Conv1D(4, 3, groups=2)),
        *(layers.Conv1DTranspose(2, 3, 2), layers.DepthwiseConv1D(2, depth_multiplier=2)),
        *(layers.SeparableConv1D(3, 3, 2, "same"), layers.MaxPool1D(), layers.AvgPool1D(3, 2)),
        *(layers.GlobalMaxPool1D(), layers.GlobalAvgPool1D(), layers.Cropping1D()),
        *(layers.UpSampling1D(), layers.ZeroPadding1D(), layers.Permute((2, 1))),
        *(layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de"), layers.Dense(2)),
        *(layers.SpatialDropout1D(0.5), layers.GaussianNoise(1.0), layers.Identity()),
    ]
    return [layer(x) for layer in each]


def _planar(layers):
    return [
        *(layers.Conv2D(2, 3, dilation_rate=2, padding="same"), layers.Conv2D(6, 2, 2, groups=3)),
        *(layers.Conv2DTranspose(2, 3, 2, "same"), layers.SeparableConv2D(2, 3)),
        *(layers.DepthwiseConv2D(2, dilation_rate=2), layers.AvgPool2D(3, 2, "same")),
        *(layers.MaxPool2D(3, 2, "same"), layers.GlobalMaxPool2D(), layers.Cropping2D(1)),
        *(layers.GlobalAvgPool2D(keepdims=True), layers.UpSampling2D(), layers.Rescaling(2, 1)),
        *(layers.UpSampling2D(interpolation="bilinear"), layers.Resizing(5, 11)),
        layers.Resizing(4, 6, "bicubic", crop_to_aspect_ratio=True),
    ]


@case(IMAGES)
def images(keras, layers, x):
    return [layer(x) for layer in (*_planar(layers), layers.CenterCrop(4, 5))]


@case(IMAGES, unknown=[1, 2])
def images_of_any_size(keras, layers, x):
    return [layer(x) for layer in _planar(layers)]


@case(IMAGES)
def adaptive_pools(keras, layers, x):
    return [layers.AdaptiveAveragePooling2D(3)(x), layers.AdaptiveMaxPooling2D((2, 3))(x)]


@case(IMAGES)
def augmentations(keras, layers, x):
    each = [
        *(layers.RandomFlip(), layers.RandomRotation(0.2), layers.RandomZoom(0.2)),
        *(layers.RandomCrop(5, 5), layers.RandomContrast(0.2), layers.RandomBrightness(0.2)),
        *(layers.RandomTranslation(0.1, 0.1), layers.RandomHue(0.1), layers.RandomGrayscale()),
        *(layers.AutoContrast((0, 1)), layers.Solarization(value_range=(0, 1))),
    ]
    return [layer(x, training=False) for layer in each]


@case(VOLUMES)
def volumes(keras, layers, x):
    each = [
        *(layers.Conv3D(2, 2), layers.Conv3DTranspose(2, 2, 2), layers.MaxPool3D()),
        *(layers.AvgPool3D(3, 1, "same"), layers.GlobalAvgPool3D(), layers.Cropping3D()),
        *(layers.UpSampling3D(), layers.ZeroPadding3D(), layers.ConvLSTM2D(2, 2)),
        layers.TimeDistributed(layers.Conv2D(2, 2)),
    ]
    return [layer(x) for layer in each]


@case(ROWS)
def merges(keras, layers, x):
    y = layers.Dense(5)(x)
    names = "Add Subtract Multiply Average Maximum Minimum Concatenate".split()
    each = [*(getattr(layers, name)() for name in names), layers.Dot(1, normalize=True)]
    alone = layers.RepeatVector(2), layers.Reshape((-1, 1)), layers.Lambda(lambda x: x[:, ::-2])
    return [*(layer([x, y]) for layer in each), *(layer(x) for layer in alone)]


@case(TOKENS, unknown=[1])
def masked_lstm(keras, layers, x):
    return layers.Dense(2)(layers.LSTM(3)(layers.Embedding(9, 4, mask_zero=True)(x)))


@case(TOKENS, unknown=[1])
def masked_stack(keras, layers, x):
    x = layers.Embedding(9, 4, mask_zero=True)(x)
    x = layers.Bidirectional(layers.GRU(3, return_sequences=True))(x)
    return layers.SimpleRNN(2, return_state=True, go_backwards=True)(x), layers.GlobalAvgPool1D()(x)


@case(STEPS)
def recurrent(keras, layers, x):
    each = [
        layers.LSTM(3, return_sequences=True, return_state=True, dropout=0.5),
        *(layers.GRU(3, reset_after=False), layers.GRU(2, unroll=True)),
        layers.RNN([layers.LSTMCell(2), layers.GRUCell(3)]),
    ]
    return [*(layer(x) for layer in each), layers.LSTM(2)(layers.Masking()(x))]


@case(TOKENS, unknown=[1])
def transformer(keras, layers, x):
    x = layers.Embedding(9, 8, mask_zero=True)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.GlobalAvgPool1D()(layers.Dense(8)(layers.Dense(12, "gelu")(x)))


@case(STEPS)
def attention(keras, layers, x):
    return [
        layers.Attention(use_scale=True)([x, x], use_causal_mask=True),
        layers.AdditiveAttention()([x, x]),
        layers.GroupQueryAttention(2, 4, 2)(x, x),
        layers.MultiHeadAttention(2, 3)(x, x, return_attention_scores=True),
    ]


def _adapted(layer, data):
    layer.adapt(data)
    return layer


@case(WORDS[:, None])
def text(keras, layers, x):
    words = _adapted(layers.TextVectorization(output_sequence_length=4), WORDS)(x)
    return layers.GlobalAvgPool1D()(layers.Embedding(12, 3)(words))


@case(WORDS[:, None])
def text_modes(keras, layers, x):
    each = [
        *(layers.TextVectorization(output_mode=mode) for mode in ("multi_hot", "count", "tf_idf")),
        *(layers.TextVectorization(ngrams=2), layers.TextVectorization(split="character")),
    ]
    return [_adapted(layer, WORDS)(x) for layer in each]


@case(array([["mill"], ["weir"], ["sea"], [""]], "string"))
def string_lookups(keras, layers, x):
    words = ["weir", "mill"]
    numbers = layers.StringLookup(vocabulary=words, num_oov_indices=3, mask_token="")(x)
    return [
        *(numbers, layers.StringLookup(vocabulary=[*"abcd", *words], invert=True)(numbers)),
        layers.StringLookup(vocabulary=words, output_mode="one_hot")(x),
        layers.StringLookup(vocabulary=vocabulary_file())(x),
        *(layers.Hashing(5)(x), layers.Hashing(7, salt=3, mask_value="")(x)),
    ]


@case(TOKENS.astype("int64"))
def categories(keras, layers, x):
    each = [
        *(layers.IntegerLookup(vocabulary=[8, 2, 3]), layers.Hashing(4, output_mode="count")),
        _adapted(layers.IntegerLookup(output_mode="multi_hot"), TOKENS[:2]),
        *(layers.CategoryEncoding(9, mode) for mode in ("multi_hot", "count", "one_hot")),
    ]
    return [*(layer(x) for layer in each), layers.HashedCrossing(5)((x[:, :1], x[:, 1:2]))]


@case(ROWS)
def bins(keras, layers, x):
    each = [layers.Discretization(num_bins=3), layers.Normalization()]
    fixed = layers.Discretization([-1.0, 0, 2], output_mode="multi_hot")
    return [fixed(x), *(_adapted(layer, ROWS)(x) for layer in each)]


@case(sample("float32", 2, 96))
def sound(keras, layers, x):
    mel = layers.MelSpectrogram(32, 16, num_mel_bins=4, power_to_db=False)
    return [mel(x), layers.STFTSpectrogram("psd", 16, 8)(x[..., None])]


@case(ROWS)
def mixed_precision(keras, layers, x):
    return layers.Dense(3, "relu", dtype="mixed_float16")(layers.Dense(3, dtype="float64")(x))


@case(TOKENS)
def quantized(keras, layers, x):
    table, dense = layers.Embedding(9, 4), layers.Dense(3)
    for layer, shape in ((table, (None, 5)), (dense, (None, 5, 4))):
        layer.build(shape)
        layer.quantize("int8")
    return dense(table(x))


def _application(name, **options):
    def build(keras, layers, x):
        make = getattr(keras.applications, name)
        return make(weights=None, input_shape=(32, 32, 3), include_top=False, **options)(x)

    build.__name__ = f"application_{name}"
    case(np.tile(IMAGES, (1, 4, 4, 1)))(build)


_application("MobileNetV2", alpha=0.35)
_application("MobileNetV3Small")
_application("EfficientNetV2B0")
