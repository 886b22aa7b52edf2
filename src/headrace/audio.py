"""`tf.audio`: WAV files."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.signal.wav import decode_wav, encode_wav

_namespaces.equip_module(__name__)
