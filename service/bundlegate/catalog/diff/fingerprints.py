"""Identifies a version of a bundle by what a comparison reads of it, so that a return to it is recognised."""

import hashlib
from collections.abc import Iterator

import msgspec

from bundlegate.catalog.diff.differences import sendings_of
from bundlegate.catalog.diff.tally import Version
from bundlegate.core.jsontext import ITEMS, MEMBERS, encode, verbatim, without_bom


def fingerprint(version: Version) -> bytes:
    """It ignores the revision, which a rollback often changes, and the layout, which `bundlegate pull` changes."""
    digest = hashlib.sha256()
    for part in _parts(version):
        digest.update(part + b"\n")
    return digest.digest()


def _parts(version: Version) -> Iterator[bytes]:
    """Each part is small, so that the thread often lets calls go on."""
    members = MEMBERS.decode(without_bom(version.text))
    yield from (_compact(bytes(tool)) for tool in ITEMS.decode(members.pop("tools")))
    yield _compact(encode({key: value for key, value in members.items() if key != "revision"}))
    yield encode(list(version.names))
    yield from (repr(sending).encode() for sending in sendings_of(version.bindings).values())
    if server := version.server:
        yield encode([server.instructions, sorted(server.abilities)])
        yield from map(_compact, server.definitions.values())


def _compact(text: bytes) -> bytes:
    """Only a text with an escape must be decoded to have one spelling."""
    return encode(verbatim(text)) if b"\\" in text else msgspec.json.format(text, indent=-1)
