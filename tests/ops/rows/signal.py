"""`tf.signal` and `tf.audio`."""

import struct

import numpy as np
from ops.table import Named, array, fixed, row, sample

INVALID = "InvalidArgumentError"
SOUND = sample("float32", 2, 23, low=-1, high=1)
REAL, COMPLEX = sample("float64", 2, 3, 5), sample("complex128", 2, 3, 4)
DOUBLES = {"dtype": Named("float64")}


def signal(name, *args, **kwargs):
    return row(f"signal.{name}", *args, **kwargs)


def wav(samples, channels=1, bits=16, before=b"", cut=0):
    form = struct.pack("<IHHIIHH", 16, 1, channels, 8000, 16000 * channels, 2 * channels, bits)
    data = struct.pack(f"<I{len(samples)}h", 2 * len(samples), *samples)
    whole = b"RIFF\0\0\0\0WAVEfmt " + form + before + b"data" + data
    return np.array(whole[: len(whole) - cut], object)


def round_trip(tf, op, x):
    spectra = tf.signal.stft(x, 8, 3)
    return tf.signal.inverse_stft(spectra, 8, 3, window_fn=op(3))


TRANSFORMS = [
    # Each radix, a length for the host, and batches that fill no whole vector.
    *(signal("fft", fixed(sample("complex64", 11, n))).within(5e-5) for n in (1, 24, 17)),
    signal("ifft", fixed(sample("complex128", 7 * 13))),
    signal("rfft", sample("float64", 3, 50), [55]),
    signal("rfft", sample("float32", 150, 8), [4]),
    signal("fft", COMPLEX).with_gradient(),
    signal("irfft", COMPLEX, [7]).with_gradient(),
    signal("irfft", fixed(COMPLEX)),
    signal("rfft", REAL).with_gradient(),
    signal("rfft", sample("float32", 0, 4), [4]),
    signal("fft", REAL).raises(INVALID).eager(),
    signal("fft2d", COMPLEX[0, 0]).raises(INVALID).eager(),
]
MORE_TRANSFORMS = [
    *(signal(name, COMPLEX) for name in "ifft fft2d ifft2d fft3d ifft3d irfft irfft2d".split()),
    *(signal("rfft", REAL, [n]) for n in (6, 9)),
    signal("irfft", COMPLEX, [9]),
    signal("rfft2d", REAL, [4, 6]),
    signal("irfft2d", COMPLEX, [3, 7]),
    *(
        signal(name, REAL, axes)
        for name in ("fftshift", "ifftshift")
        for axes in (None, -1, [0, 1])
    ),
    *(signal("dct", REAL, kind) for kind in (1, 2, 3, 4)),
    *(signal(name, REAL, kind, norm="ortho") for name in ("dct", "idct") for kind in (2, 3, 4)),
    *(signal("dct", REAL, 2, n) for n in (3, 6)),
    signal("idct", REAL, 1),
    signal("frame", SOUND, 5, 7),
    signal("frame", REAL, 2, 1, axis=0),
    signal("overlap_and_add", REAL, 7),
    signal("stft", SOUND, 6, 4, 6, None, True),
    signal("inverse_stft", COMPLEX, 7, 2, 6),
]
WINDOWS = [
    *(
        signal(f"{name}_window", n, periodic, **DOUBLES)
        for name in ("hann", "hamming")
        for n, periodic in ((1, True), (6, True), (6, False), (7, True))
    ),
    *(signal("kaiser_window", n, 3.0, **DOUBLES) for n in (1, 6, 7)),
    signal("kaiser_bessel_derived_window", 8),
    signal("vorbis_window", 8),
    signal("hann_window", 4, dtype=Named("int32")).raises("ValueError"),
]
SPECTRA = [
    signal("hann_window", array(6, "int32")),
    signal("kaiser_window", array(5, "int32")),
    signal("fftshift", REAL),
    signal("frame", SOUND, 6, 4, True, 9.0).with_gradient(),
    signal("frame", sample("int32", 3), array(5, "int32"), array(2, "int32")),
    signal("overlap_and_add", REAL, 2).with_gradient(),
    signal("stft", SOUND, 6, 4).with_gradient().within(5e-5),
    signal("stft", SOUND, array(5, "int32"), 9),
    signal("inverse_stft_window_fn", SOUND).through(round_trip),
    signal("dct", REAL, 3, norm="ortho"),
    signal("mfccs_from_log_mel_spectrograms", REAL).with_gradient(),
    signal("linear_to_mel_weight_matrix", 4, array(17, "int32"), 16000, 0.0, 8000.0),
]
OTHERS = [
    # TensorFlow has no gradient in three dimensions, or where a transform cuts its input.
    *(
        each.with_numeric_gradient().within(1e-6)
        for each in (
            signal("rfft3d", REAL),
            signal("irfft3d", COMPLEX),
            signal("irfft", COMPLEX, [5]),
            signal("rfft2d", REAL, [4, 4]),
        )
    ),
    signal("inverse_stft_window_fn", SOUND[0].astype("float64"))
    .through(round_trip)
    .with_gradient(),
    signal("linear_to_mel_weight_matrix", **DOUBLES),
    signal("linear_to_mel_weight_matrix", upper_edge_hertz=4001.0).raises("ValueError"),
    signal("dct", REAL, 1, norm="ortho").raises("ValueError"),
    *(row("audio.decode_wav", wav([1, -2, 3, 4], 2), *wanted) for wanted in ((), (1, 3), (3, 1))),
    row("audio.decode_wav", wav([5], before=b"LIST\2\0\0\0ab")),
    row("audio.decode_wav", wav([])),
    *(
        row("audio.decode_wav", bad).raises(INVALID)
        for bad in (wav([1, 2], cut=1), wav([1], bits=8), wav([1], 0), wav([], cut=20))
    ),
    row("audio.encode_wav", SOUND[0], 8000).raises(INVALID),
    row("audio.encode_wav", SOUND.T, 0).raises(INVALID),
]
ROWS = [
    *TRANSFORMS,
    *SPECTRA,
    row("audio.decode_wav", wav([0, 16384, -32768]), desired_samples=4),
    row(
        "audio.encode_wav", array([[0.5, -2], [1, 1.5 / 2**15], [-2.5 / 2**15, 0]], "float32"), 8000
    ),
    *(each.with_gradient().eager() for each in MORE_TRANSFORMS),
    *(each.eager() for each in WINDOWS + OTHERS),
    row("signal.rfft", sample("float32", 3, 1)).with_gradient(),
    row("signal.mdct", sample("float32", 2, 21), 8, pad_end=True).with_gradient(),
    row("signal.mdct", sample("float64", 16), 8, None, norm="ortho").eager().within(1e-7),
    row("signal.mdct", sample("float32", 16), 6).raises("ValueError").eager(),
    row("signal.inverse_mdct", sample("float32", 2, 3, 4)).with_gradient(),
    row("signal.inverse_mdct", sample("float32", 3, 4), None, "ortho").eager(),
]
