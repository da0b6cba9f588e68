"""A reply whose text goes on just as it is, which is the usual one."""

import codecs
from functools import lru_cache

from bundlegate.core.jsontext import encode
from bundlegate.core.memory import Account
from bundlegate.core.offload import give_way
from bundlegate.net import charsets
from bundlegate.net.asgi import Pieces
from bundlegate.protocol.content import has_escapes, is_text
from bundlegate.protocol.results import RESULT_MEDIA_TYPE

_LONG_BYTES = 16 * 1024
_PIECE_BYTES = 64 * 1024
_BYTES_IN_A_TURN = 32 * _PIECE_BYTES


def is_plain(content_type: str, body: bytes) -> bool:
    """It has no BOM, is not blank, and has no escapes that a model would read better as characters."""
    return _is_utf_8_text(content_type) and b" " < body[:1] < b"\x7f" and not has_escapes(body)


@lru_cache(maxsize=128)
def _is_utf_8_text(content_type: str) -> bool:
    media_type, charset = charsets.parsed_type(content_type)
    return is_text(media_type) and media_type != RESULT_MEDIA_TYPE and charset.lower() == "utf-8"


async def quoted(body: bytes, account: Account) -> Pieces | None:
    """As a JSON string, or None if it is not UTF-8. Raises OverBudgetError.

    A long one is written in pieces, which stay in the processor's cache and stall nobody.
    """
    try:
        if len(body) < _LONG_BYTES:
            return [encode(body.decode())]
        decoder, pieces = codecs.getincrementaldecoder("utf-8")(), [b'"']
        for start in range(0, len(body), _PIECE_BYTES):
            if start and start % _BYTES_IN_A_TURN == 0:
                await give_way()
            end = start + _PIECE_BYTES
            pieces.append(encode(decoder.decode(body[start:end], end >= len(body)))[1:-1])
            account.take(len(pieces[-1]))
    except UnicodeDecodeError:
        return None
    return [*pieces, b'"']
