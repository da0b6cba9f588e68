"""Decodes a reply by the charset that a Tool Service names, which is often Java's name for it."""

import codecs
import re
from functools import lru_cache

_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";,]+)', re.I)
_VENDOR_PAGE = re.compile(r"^(?:windows|mswin|ibm)-?(?=\d+$)")
# Text that is labelled EUC-KR often holds syllables that only its superset has, so browsers read it this way too.
_SUPERSETS = {"euc_kr": "cp949"}
_JAVA_NAMES = {"windows-31j": "cp932", "utf-16le-bom": "utf-16-le", "utf-32le-bom": "utf-32-le"}
# These codecs of Python are not charsets of the web. Some yield lone surrogates, and punycode takes quadratic time.
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}
_LITTLE_ENDIAN_MARKS = {"utf-16": codecs.BOM_UTF16_LE, "utf-32": codecs.BOM_UTF32_LE}


@lru_cache(maxsize=256)
def parsed_type(content_type: str) -> tuple[str, str]:
    charset = _CHARSET.search(content_type)
    return content_type.partition(";")[0].strip().lower(), charset[1] if charset else "utf-8"


def decode(body: bytes, charset: str, errors: str = "strict") -> str:
    """Raises LookupError for an unknown charset, and ValueError for bytes that are not in it."""
    codec = codec_of(charset)
    if mark := _LITTLE_ENDIAN_MARKS.get(codec):
        # Without a mark the text is big-endian (RFC 2781, section 4.3), where Python would assume the machine's order.
        codec += "-le" if body.startswith(mark) else "-be"
    return body.decode(codec, errors).removeprefix("\ufeff")


@lru_cache(maxsize=64)
def codec_of(charset: str) -> str:
    name = charset.lower().removeprefix("x-")
    codec = codecs.lookup(_JAVA_NAMES.get(name) or _VENDOR_PAGE.sub("cp", name)).name
    "".encode(codec)  # raises LookupError for a codec such as zlib, which is not for text
    if codec in _NOT_CHARSETS:
        raise LookupError(charset)
    return _SUPERSETS.get(codec, codec)
