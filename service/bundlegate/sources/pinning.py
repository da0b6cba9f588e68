"""The text of a pinned copy: what a source sent, as JSON that a person can review, without the bundle's secrets."""

import re

import msgspec

from bundlegate.config.credentials import ORDINARY, credentials_of
from bundlegate.config.files import read_file
from bundlegate.core import jsontext
from bundlegate.core.markdown import as_escapes
from bundlegate.sources.kinds import as_compact_json
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import BundleConfig, Limits

# What a model reads and a reviewer's screen does not show: controls, zero widths, fillers, selectors and tags.
_UNSEEN = re.compile(
    "[\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\U000e0000-\U000e0fff]+"
)


def pin_text(received: bytes, bundle: BundleConfig, limits: Limits) -> bytes:
    """A text that cannot be read stays as it is, so that admission can say why."""
    try:
        text = msgspec.json.format(as_compact_json(received, bundle, limits)).decode()
    except jsontext.JsonError:
        return received
    secrets = Secrets(
        pair for pair in credentials_of(bundle) if pair[1] == "credential" or not ORDINARY.fullmatch(pair[0])
    )
    return _UNSEEN.sub(lambda found: as_escapes(found[0]), secrets.hidden_in_error(text)).encode() + b"\n"


def read_pin(bundle: BundleConfig, key: str, limits: Limits) -> bytes | None:
    """The same bytes however an editor saved it. Raises ConfigError."""
    if bundle.pinned_file is None:
        return None
    text = read_file(bundle.pinned_file, f"{key}.pinnedFile", limits.max_manifest_bytes)
    is_cut = len(text) > limits.max_manifest_bytes
    return text if is_cut else jsontext.without_bom(text).replace(b"\r\n", b"\n")
