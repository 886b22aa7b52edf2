"""`tf.strings`."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.text.editing import (
        length,
        lower,
        strip,
        substr,
        to_hash_bucket,
        to_hash_bucket_fast,
        to_hash_bucket_strong,
        upper,
    )
    from headrace._src.ops.text.numerals import as_string, format, to_number
    from headrace._src.ops.text.regex import regex_full_match, regex_replace
    from headrace._src.ops.text.scripts import unicode_script
    from headrace._src.ops.text.tokens import (
        bytes_split,
        join,
        ngrams,
        reduce_join,
        split,
        unsorted_segment_join,
    )
    from headrace._src.ops.text.unicode import (
        unicode_decode,
        unicode_decode_with_offsets,
        unicode_encode,
        unicode_split,
        unicode_split_with_offsets,
        unicode_transcode,
    )

_namespaces.equip_module(__name__)
