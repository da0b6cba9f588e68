"""Writes a long reply as a JSON string, piece by piece: that stays in the processor's cache, and stalls nobody."""

import codecs

from bundlegate.jsontext import encode
from bundlegate.memory import Account
from bundlegate.net import charsets
from bundlegate.net.asgi import Pieces
from bundlegate.offload import give_way
from bundlegate.protocol.content import has_escapes, is_text

_LONG_BYTES = 32 * 1024
_PIECE_BYTES = 64 * 1024
_BYTES_IN_A_TURN = 32 * _PIECE_BYTES


def is_long_text(content_type: str, body: bytes) -> bool:
    """Whether it is long, and is to be passed on just as it is."""
    if len(body) < _LONG_BYTES:
        return False
    media_type, charset = charsets.parsed_type(content_type)
    is_plain = 32 < body[0] < 127 and not has_escapes(body)  # so it has no BOM, and is not blank
    return is_text(media_type) and charset.lower() == "utf-8" and is_plain


async def quoted(body: bytes, account: Account) -> Pieces | None:
    """None if it is not UTF-8. Raises OverBudgetError."""
    decoder, pieces = codecs.getincrementaldecoder("utf-8")(), [b'"']
    for start in range(0, len(body), _PIECE_BYTES):
        if start and start % _BYTES_IN_A_TURN == 0:
            await give_way()
        end = start + _PIECE_BYTES
        try:
            pieces.append(encode(decoder.decode(body[start:end], end >= len(body)))[1:-1])
        except UnicodeDecodeError:
            return None
        account.take(len(pieces[-1]))
    return [*pieces, b'"']
