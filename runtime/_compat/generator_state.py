"""Converts between the core's state of a generator and the 5,056 bytes in which PyTorch saves the same state."""

import struct

_WORDS = 624
# The seed, a spare normal sample and whether there is one, the next word's position, and the words.
_OURS = struct.Struct(f"<QdII{_WORDS}I")
# The seed, one more than the words that are left, whether it is seeded, the position, the words, and the spare sample.
# The padding holds a spare float32 sample, which no op that gradsmith has would use.
_PYTORCHS = struct.Struct(f"<QiiQ{_WORDS}Q8xd8xi12x")


def as_pytorchs(state: bytearray) -> bytes:
    seed, spare, has_spare, position, *words = _OURS.unpack(state)
    is_fresh = position == _WORDS and words[0] == seed % 2**32
    left = _WORDS + 1 - position
    return _PYTORCHS.pack(seed, left, 1, 0 if is_fresh else position, *words, spare if has_spare else 0, has_spare)


def as_ours(state: bytes) -> bytearray:
    """Takes either layout. The core checks what it is given, so bytes that are neither are passed on."""
    if len(state) != _PYTORCHS.size:
        return bytearray(state)
    seed, left, is_seeded, position, *words, spare, has_spare = _PYTORCHS.unpack(state)
    if not is_seeded or not 1 <= left <= _WORDS or position > _WORDS or left not in (1, _WORDS + 1 - position):
        return bytearray(state)
    return bytearray(_OURS.pack(seed, spare, bool(has_spare), _WORDS + 1 - left, *(word % 2**32 for word in words)))
