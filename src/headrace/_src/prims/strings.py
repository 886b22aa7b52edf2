"""The string primitives. Each has the operands of its kernel, which documents them."""

from headrace._src.core.dtypes import bool_, float32, float64, int32, int64, string, uint64
from headrace._src.prims.kernel_calls import Counted, EachElement

_BAD_ROW = "The row splits of a RaggedTensor are not valid: a row starts at {} and has length {}."
_BAD_NUMBER = "Could not correctly convert string to a number of this dtype: {}"

CountBytes = EachElement("text.editing.count_bytes", int32)
CountCharacters = EachElement("text.editing.count_characters", int32)
FlipCase = EachElement("text.editing.flip_case", string)
Strip = EachElement("text.editing.strip", string)
Substring = EachElement(
    "text.editing.substring", string, arity=3, error="pos {1} out of range for string {0}"
)
AppendStrings = EachElement("text.editing.append_strings", string, arity=2)
JoinRuns = EachElement("text.editing.join_runs", string, arity=2, error=_BAD_ROW)

CountTokens = EachElement("text.splitting.count_tokens", int64)
CutTokens = Counted("text.splitting.cut_tokens", string)
CutBytes = Counted("text.splitting.cut_bytes", string)
JoinWindows = Counted("text.splitting.join_windows", string, arity=4, error=_BAD_ROW)

ParseFloat32 = EachElement("text.numerals.parse_float32", float32, error=_BAD_NUMBER)
ParseFloat64 = EachElement("text.numerals.parse_float64", float64, error=_BAD_NUMBER)
ParseSigned = EachElement("text.numerals.parse_signed", int64, error=_BAD_NUMBER)
ParseUnsigned = EachElement("text.numerals.parse_unsigned", int64, error=_BAD_NUMBER)
FormatIntegers = EachElement("text.numerals.format_integers", string)
FormatDecimals = EachElement("text.decimals.format_decimals", string)

HashFast = EachElement("text.hashing.hash_fast", uint64)
HashStrong = EachElement("text.hashing.hash_strong", uint64)
HashMurmur = EachElement("text.hashing.hash_murmur", uint64)

CountDecoded = EachElement("text.utf8.count_decoded", int64, error="Invalid encoding in string {}")
DecodeUtf8 = Counted("text.utf8.decode_utf8", int32, int64)
EncodeUtf8 = EachElement(
    "text.utf8.encode_utf8",
    string,
    arity=2,
    error="One of the {1} code points from place {0} on is a surrogate, or is out of range.",
)

MatchStart = EachElement("text.matching.match_start", bool_)
ReplaceMatches = EachElement("text.matching.replace_matches", string)
