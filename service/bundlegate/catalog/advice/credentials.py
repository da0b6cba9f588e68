"""Finds text that may be a credential. Admission itself refuses a token that it recognises for certain."""

import re
from collections.abc import Iterator
from typing import Any

from bundlegate.catalog.admission.tokens import REMEDY, texts_in
from bundlegate.core.credential_text import PLACEHOLDER, SECRET_NAME, guessed, may_hold_credential, recognised
from bundlegate.core.findings import Finding, Place
from bundlegate.core.jsontext import Path, encode

_NAMES_A_SECRET = re.compile(SECRET_NAME + "$", re.IGNORECASE)
_OPAQUE = re.compile(r"(?=.*\d)[!-~]{8,}")


def credentials(value: Any, at: Place) -> Iterator[Finding]:
    if not may_hold_credential(encode(value).decode().casefold()):
        return
    for path, text, is_key in texts_in(value):
        kind = guessed(text) or ("a key or a password" if not is_key and _fills_secret_field(text, path) else None)
        if kind and not recognised(text):
            verb = "has a name that looks" if is_key else "holds what looks"
            yield at.warning("credential", path, f"{verb} like {kind}. {REMEDY}")


def _fills_secret_field(value: str, path: Path) -> bool:
    names = path[-2:-1] if path[-1:] in (("default",), ("const",)) else path[-1:]
    return bool(
        _OPAQUE.fullmatch(value)
        and any(_NAMES_A_SECRET.search(str(name)) for name in names)
        and not PLACEHOLDER.search(value)
    )
