"""`tf.io`: files, records, parsers and image codecs."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.formats.file_ops import (
        decode_compressed,
        matching_files,
        read_file,
        write_file,
    )
    from headrace._src.formats.sparse_protos import (
        deserialize_many_sparse,
        serialize_many_sparse,
        serialize_sparse,
    )
    from headrace._src.formats.tensor_protos import parse_tensor, serialize_tensor
    from headrace._src.formats.tfrecord import TFRecordOptions, TFRecordWriter
    from headrace._src.ops.images.codecs import (
        decode_and_crop_jpeg,
        decode_bmp,
        decode_gif,
        decode_image,
        decode_jpeg,
        decode_png,
        decode_webp,
        encode_jpeg,
        encode_png,
        extract_jpeg_shape,
        is_jpeg,
    )
    from headrace._src.ops.parsing.csv import decode_csv
    from headrace._src.ops.parsing.examples import (
        parse_example,
        parse_sequence_example,
        parse_single_example,
        parse_single_sequence_example,
    )
    from headrace._src.ops.parsing.features import (
        FixedLenFeature,
        FixedLenSequenceFeature,
        RaggedFeature,
        SparseFeature,
        VarLenFeature,
    )
    from headrace._src.ops.parsing.raw import decode_base64, decode_raw, encode_base64
    from headrace.io import gfile

_namespaces.equip_module(__name__)
