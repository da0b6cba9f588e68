"""A caller's request as the server gets it: under the server's names, and in the session's era."""

from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.protocol import meta_keys, versions
from bundlegate.protocol.capabilities import capabilities_of
from bundlegate.protocol.headers import mirrored
from bundlegate.protocol.responses import IMPLEMENTATION
from bundlegate.sources.interface import Call
from bundlegate.sources.mcp.definitions import Binding
from bundlegate.sources.peers import Peer

_PASSED_ON = {
    "prompts/get": ("arguments",),
    "resources/read": ("uri",),
    "completion/complete": ("ref", "argument", "context"),
}
_TRACE = ("traceparent", "tracestate", "baggage")
_NOT_THE_CALLERS = frozenset(["progressToken", *_TRACE])
_members = msgspec.json.Decoder(dict[str, msgspec.Raw])


class FixedArgumentError(Exception):
    pass


def params_of(call: Call, peer: Peer) -> dict[str, Any]:
    """Without `_meta`. Raises FixedArgumentError."""
    binding: Binding = call.tool.binding
    if peer.method == "tools/call":
        arguments: Any = msgspec.Raw(call.arguments)
        if binding.reserved:
            arguments = _members.decode(call.arguments)
            for name in arguments.keys() & binding.reserved:
                raise FixedArgumentError(f"- {name} is not a known field")
            arguments |= binding.fixed
        return {"name": binding.name, "arguments": arguments}
    params = {key: peer.params[key] for key in _PASSED_ON.get(peer.method, ()) if peer.params.get(key) is not None}
    if peer.method == "prompts/get":
        params["name"] = binding.name
    elif peer.method == "completion/complete":
        is_prompt = call.tool.kind == "prompt"
        params["ref"] = {
            "type": params["ref"]["type"],
            **({"name": binding.name} if is_prompt else {"uri": params["ref"]["uri"]}),
        }
    return params


def param_headers(call: Call, params: dict[str, Any]) -> dict[str, str]:
    if not (wanted := call.tool.binding.header_params):
        return {}
    arguments = jsontext.decode(jsontext.encode(params["arguments"]), 250)
    values = ((param.header, jsontext.value_at(arguments, param.path)) for param in wanted)
    return {name: mirrored(value) for name, value in values if value is not None and not isinstance(value, dict | list)}


def meta_of(call: Call, peer: Peer, *, stateless: bool, allowed_flags: int) -> dict[str, Any]:
    """The caller's own keys, its trace, and in 2026-07-28 what a handshake would have said."""
    given = peer.params.get("_meta") or {}
    meta = {
        key: value
        for key, value in given.items()
        if key not in _NOT_THE_CALLERS and not key.startswith(meta_keys.PREFIX)
    }
    for name in _TRACE:
        if (value := call.headers.get(name.encode())) and value.isascii():
            meta[name] = value.decode()
    if stateless:
        meta[meta_keys.VERSION] = versions.STATELESS
        meta[meta_keys.CAPABILITIES] = capabilities_of(peer.flags & allowed_flags) if peer.flags else {}
        meta[meta_keys.CLIENT_INFO] = given.get(meta_keys.CLIENT_INFO) or IMPLEMENTATION
        # In the handshake era a client that sets no level gets what the server sees fit.
        if level := peer.log_level or (None if peer.is_stateless else "info"):
            meta[meta_keys.LOG_LEVEL] = level
    return meta
