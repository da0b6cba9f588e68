"""A Tool Service sends a manifest already, so its translation only binds each tool to its address."""

from typing import Any

import msgspec

from bundlegate.catalog.admission.translation import Translation
from bundlegate.core import jsontext
from bundlegate.core.findings import MAX_FAULTS, Finding, Place
from bundlegate.sources.tool_service.addresses import Addresses, is_absolute, joined
from bundlegate_contract.config_schema import BundleConfig, Limits


class _Manifest(msgspec.Struct, gc=False):
    endpoint: Any = None
    tools: msgspec.Raw = msgspec.Raw(b"[]")


class _Tool(msgspec.Struct, gc=False):
    name: Any = None
    endpoint: Any = None
    meta: Any = msgspec.field(default=None, name="_meta")


_manifest, _tool = (msgspec.json.Decoder(kind, float_hook=msgspec.Raw) for kind in (_Manifest, _Tool))
_items = msgspec.json.Decoder(list[msgspec.Raw])


def translate(text: bytes, bundle: BundleConfig | None, limits: Limits) -> Translation:
    """Without a bundle there is no deployment to judge by, and any origin passes.

    What cannot be read is passed over here, since admission reports it.
    """
    addresses = Addresses(bundle.base_endpoint, bundle.trusted_origins) if bundle else Addresses(None)
    findings: list[Finding] = []
    absolute: list[str] = []

    def read(decoder: "msgspec.json.Decoder[Any]", piece: bytes | msgspec.Raw) -> Any:
        try:
            return jsontext.decode_with(decoder, piece, limits.max_json_depth)
        except jsontext.JsonError:
            return None

    def resolved(endpoint: Any, at: Place) -> str | None:
        if not (endpoint and isinstance(endpoint, str)) or (bundle and bundle.ignore_manifest_endpoints):
            return None
        if is_absolute(endpoint):
            absolute.append(endpoint)
        if isinstance(address := addresses.resolve(endpoint, at), str):
            return address
        findings.append(address)
        return None

    manifest = read(_manifest, text) or _Manifest()
    prefix = resolved(manifest.endpoint, Place(path=("endpoint",))) or addresses.base
    bindings = {}
    for index, piece in enumerate((read(_items, manifest.tools) or [])[: limits.max_tools]):
        if len(findings) > MAX_FAULTS:
            break
        tool = read(_tool, piece) or _Tool()
        own, in_meta = tool.endpoint, tool.meta.get("endpoint") if isinstance(tool.meta, dict) else None
        if own is not None or in_meta is not None:
            at = Place({"tools": {index: {"name": tool.name}}}, ("tools", index))
            own, in_meta = resolved(own, at.below("endpoint")), resolved(in_meta, at.below("_meta", "endpoint"))
        if tool.name and isinstance(tool.name, str):
            bindings[tool.name] = own or in_meta or joined(prefix, tool.name)
    note = (
        f"The origin of an absolute endpoint cannot be judged without --config, and this manifest has {len(absolute)}. "
        "The gateway refuses one that is neither baseEndpoint's nor in trustedOrigins."
    )
    return Translation(text, text, bindings, tuple(findings), (note,) if absolute and bundle is None else ())
