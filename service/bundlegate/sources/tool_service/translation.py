"""A Tool Service sends a manifest already, so its translation only binds each tool to its address."""

from typing import Any

import msgspec

from bundlegate import jsontext
from bundlegate.admission.translation import Translation
from bundlegate.findings import MAX_FAULTS, Finding, Place
from bundlegate.sources.tool_service.addresses import Addresses, is_absolute, joined
from bundlegate_contract.config_schema import BundleConfig, Limits

_members = msgspec.json.Decoder(dict[str, msgspec.Raw])
_items = msgspec.json.Decoder(list[msgspec.Raw])
_text = msgspec.json.Decoder(str)


def translate(text: bytes, bundle: BundleConfig | None, limits: Limits) -> Translation:
    """Without a bundle there is no deployment to judge by, and any origin passes.

    What cannot be read is passed over here, since admission reports it.
    """
    addresses = Addresses(bundle.base_endpoint, bundle.trusted_origins) if bundle else Addresses(None)
    outline = _outline(text, limits)
    findings: list[Finding] = []
    absolute: list[str] = []

    def resolved(*path: str | int) -> str | None:
        if not (endpoint := jsontext.value_at(outline, path)) or (bundle and bundle.ignore_manifest_endpoints):
            return None
        if is_absolute(endpoint):
            absolute.append(endpoint)
        if isinstance(address := addresses.resolve(endpoint, Place(outline, path)), str):
            return address
        findings.append(address)
        return None

    prefix = resolved("endpoint") or addresses.base
    bindings = {}
    for index, tool in enumerate(outline["tools"]):
        if len(findings) > MAX_FAULTS:
            break
        own, in_meta = resolved("tools", index, "endpoint"), resolved("tools", index, "_meta", "endpoint")
        if name := tool["name"]:
            bindings[name] = own or in_meta or joined(prefix, name)
    note = (
        f"The origin of an absolute endpoint cannot be judged without --config, and this manifest has {len(absolute)}. "
        "The gateway refuses one that is neither baseEndpoint's nor in trustedOrigins."
    )
    return Translation(text, text, bindings, tuple(findings), (note,) if absolute and bundle is None else ())


def _outline(text: bytes, limits: Limits) -> dict[str, Any]:
    """The manifest's names and endpoints, with None for any that is not a string."""

    def read(decoder: "msgspec.json.Decoder[Any]", piece: msgspec.Raw | None) -> Any:
        try:
            return None if piece is None else jsontext.decode_with(decoder, bytes(piece), limits.max_json_depth)
        except jsontext.JsonError:
            return None

    manifest = read(_members, msgspec.Raw(text)) or {}
    tools = []
    for piece in (read(_items, manifest.get("tools")) or [])[: limits.max_tools]:
        tool = read(_members, piece) or {}
        meta = read(_members, tool.get("_meta")) or {}
        texts = {field: read(_text, tool.get(field)) for field in ("name", "endpoint")}
        tools.append({**texts, "_meta": {"endpoint": read(_text, meta.get("endpoint"))}})
    return {"endpoint": read(_text, manifest.get("endpoint")), "tools": tools}
