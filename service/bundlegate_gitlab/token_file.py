"""A token that is kept in a file: an access token alone, or the JSON that GitLab's /oauth/token answered with."""

import os
import re
import tempfile
from pathlib import Path

import msgspec

TOKEN = re.compile(r"[!-~]+")


class Tokens(msgspec.Struct, frozen=True):
    access_token: str
    refresh_token: str | None = None


def parsed(content: bytes) -> Tokens:
    """Raises ValueError, whose message holds nothing of the content."""
    content = content.strip()
    try:
        tokens = msgspec.json.decode(content, type=Tokens) if content.startswith(b"{") else Tokens(content.decode())
    except (msgspec.DecodeError, UnicodeDecodeError):
        tokens = Tokens("")
    if not TOKEN.fullmatch(tokens.access_token):
        raise ValueError("it holds neither an access token alone nor JSON with an access_token")
    return tokens


def save(path: Path, tokens: Tokens) -> None:
    """In one step, and for the owner alone: the refresh token that the file held has been used up."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(msgspec.json.encode(tokens))
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)
