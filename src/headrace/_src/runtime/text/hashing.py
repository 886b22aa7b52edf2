"""The hashes that TensorFlow's buckets use: FarmHash's Fingerprint64, SipHash-2-4 and Murmur."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, stack, unsigned, view
from headrace._src.kernel.types import U32, U64, Bytes, Ptr
from headrace._src.runtime.structs import Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, Strings

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_FARM_SEED = 81
_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE


@inline
def _word(data: Bytes, at: int) -> U64:
    return view(Ptr[U64], data + at)[0]


@inline
def _tail(data: Bytes, length: int) -> U64:
    """The bytes after the last whole word."""
    word = unsigned(0)
    for at in range(length & ~7, length):
        word |= unsigned(data[at]) << (8 * (at & 7))
    return word


@inline
def _right(word: U64, bits: int) -> U64:
    return (word >> bits) | (word << (64 - bits))


@inline
def _fold(word: U64) -> U64:
    return word ^ (word >> 47)


@inline
def _pair(low: U64, high: U64, factor: U64) -> U64:
    return _fold((high ^ _fold((low ^ high) * factor)) * factor) * factor


@inline
def _up_to_16(data: Bytes, length: int, factor: U64) -> U64:
    if length >= 8:
        first, last = _word(data, 0) + _K2, _word(data, length - 8)
        return _pair(_right(last, 37) * factor + first, (_right(first, 25) + last) * factor, factor)
    if length >= 4:
        head, end = view(Ptr[U32], data)[0], view(Ptr[U32], data + (length - 4))[0]
        return _pair(length + (head << 3), end, factor)
    if length == 0:
        return _K2
    front = unsigned(data[0] + (data[length >> 1] << 8))
    return _fold(front * _K2 ^ unsigned(length + (data[length - 1] << 2)) * _K0) * _K2


@inline
def _up_to_64(data: Bytes, length: int, factor: U64) -> U64:
    first, second = _word(data, 0) * (_K1 if length <= 32 else _K2), _word(data, 8)
    last = _word(data, length - 8) * factor
    low = _right(first + second, 43) + _right(last, 30) + _word(data, length - 16) * _K2
    mixed = _pair(low, first + _right(second + _K2, 18) + last, factor)
    if length <= 32:
        return mixed
    third, fourth = _word(data, 16) * factor, _word(data, 24)
    last = (low + _word(data, length - 32)) * factor
    low = (
        _right(third + fourth, 43) + _right(last, 30) + (mixed + _word(data, length - 24)) * factor
    )
    return _pair(low, third + _right(fourth + first, 18) + last, factor)


@inline
def _absorb(lane: Ptr[U64], data: Bytes, low: U64, high: U64) -> None:
    """Sets a lane's two words from 32 bytes and two seeds."""
    start = low + _word(data, 0)
    total = start + _word(data, 8) + _word(data, 16)
    lane[0] = total + _word(data, 24)
    lane[1] = _right(high + start + _word(data, 24), 21) + _right(total, 44) + start


@inline
def _in_chunks(data: Bytes, length: int) -> U64:
    """Chunks of 64 bytes, of which the last may overlap the one before, and is mixed harder."""
    v: Ptr[U64] = stack(U64, 2)
    w: Ptr[U64] = stack(U64, 2)
    v[0] = v[1] = w[0] = w[1] = 0
    x, y = unsigned(_FARM_SEED) * _K2 + _word(data, 0), unsigned(_FARM_SEED) * _K1 + 113
    z, factor, weight = _fold(y * _K2 + 113) * _K2, unsigned(_K1), 1
    for at in range(0, length, 64):
        chunk = data + min(at, length - 64)
        if at + 64 >= length:
            factor, weight = factor + ((z & 255) << 1), 9
            w[0] += (length - 1) & 63
            v[0] += w[0]
            w[0] += v[0]
        x = _right(x + y + v[0] + _word(chunk, 8), 37) * factor ^ w[1] * weight
        y = _right(y + v[1] + _word(chunk, 48), 42) * factor + v[0] * weight + _word(chunk, 40)
        z = _right(z + w[0], 33) * factor
        _absorb(v, chunk, v[1] * factor, x + w[0])
        _absorb(w, chunk + 32, z + w[1], y + _word(chunk, 16))
        x, z = z, x
    low = _pair(v[0], w[0], factor) + _fold(y) * _K0 + z
    return _pair(low, _pair(v[1], w[1], factor) + x, factor)


@kernel
def fingerprint(data: Bytes, length: int) -> U64:
    factor = unsigned(2 * length) + _K2
    if length <= 16:
        return _up_to_16(data, length, factor)
    return _up_to_64(data, length, factor) if length <= 64 else _in_chunks(data, length)


@inline
def _sip_step(v: Ptr[U64], total: int, other: int, bits: int, swap: int) -> None:
    v[total] += v[other]
    v[other] = _right(v[other], 64 - bits) ^ v[total]
    if swap:
        v[total] = _right(v[total], swap)


@inline
def _sip_rounds(v: Ptr[U64], rounds: int) -> None:
    for _ in range(rounds):
        _sip_step(v, 0, 1, 13, 32)
        _sip_step(v, 2, 3, 16, 0)
        _sip_step(v, 0, 3, 21, 0)
        _sip_step(v, 2, 1, 17, 32)


@kernel
def hash_fast(context: Context, out: Ptr[U64], strings: Strings, count: int) -> int:
    for i in range(count):
        out[i] = fingerprint(payload(strings[i]), length_of(strings[i]))
    return DONE


@kernel
def hash_strong(
    context: Context, out: Ptr[U64], strings: Strings, count: int, low: U64, high: U64
) -> int:
    """SipHash-2-4 with the key `(low, high)`."""
    v: Ptr[U64] = stack(U64, 4)
    for i in range(count):
        data, length = payload(strings[i]), length_of(strings[i])
        v[0], v[1] = low ^ 0x736F6D6570736575, high ^ 0x646F72616E646F6D
        v[2], v[3] = low ^ 0x6C7967656E657261, high ^ 0x7465646279746573
        for at in range(0, length + 1, 8):
            word = _word(data, at) if at + 8 <= length else _tail(data, length) | (length << 56)
            v[3] ^= word
            _sip_rounds(v, 2)
            v[0] ^= word
        v[2] ^= 255
        _sip_rounds(v, 4)
        out[i] = v[0] ^ v[1] ^ v[2] ^ v[3]
    return DONE


@kernel
def hash_murmur(context: Context, out: Ptr[U64], strings: Strings, count: int) -> int:
    for i in range(count):
        data, length = payload(strings[i]), length_of(strings[i])
        state = unsigned(length) * _MURMUR ^ _MURMUR_SEED
        for at in range(0, length - 7, 8):
            state = (state ^ _fold(_word(data, at) * _MURMUR) * _MURMUR) * _MURMUR
        if length & 7:
            state = (state ^ _tail(data, length)) * _MURMUR
        out[i] = _fold(_fold(state) * _MURMUR)
    return DONE
