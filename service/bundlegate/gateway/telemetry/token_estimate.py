"""Estimates tokens from bytes, since a tokenizer would be slow, and right for only one family of models.

SmolLM2's tokenizer takes 2.3 to 3.8 bytes of English JSON for a token, and about one byte of Korean text.
"""

from collections.abc import Sequence

_ASCII_BYTES_PER_TOKEN = 3
_ASCII = bytes(range(128))
_SAMPLE_BYTES = 1024


def tokens_in(text: bytes) -> float:
    others = 0 if text.isascii() else len(text.translate(None, _ASCII))
    return others + (len(text) - others) / _ASCII_BYTES_PER_TOKEN


def tokens_per_byte(pieces: Sequence[bytes]) -> float:
    """Looks at an even sample of the longest piece, so that a long text takes no longer than a short one."""
    longest = max(pieces, key=len)
    sample = bytes(longest[:: len(longest) // _SAMPLE_BYTES + 1])
    return tokens_in(sample) / len(sample)
