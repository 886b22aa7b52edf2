"""`tf.signal`: Fourier and cosine transforms, windows, frames and spectra."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.signal.fourier import (
        dct,
        fft,
        fft2d,
        fft3d,
        fftshift,
        idct,
        ifft,
        ifft2d,
        ifft3d,
        ifftshift,
        irfft,
        irfft2d,
        irfft3d,
        rfft,
        rfft2d,
        rfft3d,
    )
    from headrace._src.ops.signal.spectra import (
        frame,
        inverse_mdct,
        inverse_stft,
        inverse_stft_window_fn,
        linear_to_mel_weight_matrix,
        mdct,
        mfccs_from_log_mel_spectrograms,
        overlap_and_add,
        stft,
    )
    from headrace._src.ops.signal.windows import (
        hamming_window,
        hann_window,
        kaiser_bessel_derived_window,
        kaiser_window,
        vorbis_window,
    )

_namespaces.equip_module(__name__)
