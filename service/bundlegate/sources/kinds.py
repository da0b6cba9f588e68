"""Decides the kind of a source. A kind is imported only where one is used, and so are its HTTP clients."""

import asyncio
import re
from dataclasses import replace
from typing import Any

import msgspec

from bundlegate import jsontext
from bundlegate.admission.bundles import EXTERNAL_REF
from bundlegate.admission.translation import Translation
from bundlegate.sources.seam import Source
from bundlegate.sources.tool_service.translation import translate
from bundlegate_contract.config_schema import BundleConfig, Config, Limits

_COMMAND_TIMEOUT_MILLIS = 30_000
_VERSION_KEY = re.compile(rb"""(?m)(?:^(?:\xef\xbb\xbf)?[ \t]*+["']?|")(?:openapi|swagger)["']?\s*+:""")
_ALL_OPERATIONS = "This covers every operation. Without include, a gateway publishes only those with GET and HEAD."
_NO_FOLDER = "Standard input has no folder. Give a document that refers to other files as a file or a URL."
_members = msgspec.json.Decoder(dict[str, msgspec.Raw])


def sources_of(config: Config) -> dict[str, Source]:
    """By bundle id, each with connections of its own. Raises ConfigError."""
    return {bundle.id: _source(bundle, f"bundles[{index}]", config) for index, bundle in enumerate(config.bundles)}


def _source(bundle: BundleConfig, key: str, config: Config) -> Source:
    if bundle.manifest_url:
        from bundlegate.sources.tool_service.source import ToolService

        return ToolService(bundle, key, config)
    from bundlegate.sources.openapi.source import RestService

    return RestService(bundle, key, config)


async def fetch_alone(url: str, limits: Limits) -> bytes:
    """For a command that has no configuration. Raises FetchError."""
    from bundlegate.net.egress import Egress
    from bundlegate.sources.documents import Document

    document = Document(url, {}, Egress(), _COMMAND_TIMEOUT_MILLIS, limits, "service", "application/json, */*;q=0.8")
    return (await document.fetch(None)).text or b""


def translate_alone(text: bytes, address: str = "", **settings: Any) -> Translation:
    """For a command that has no configuration. Raises FetchError.

    `address` is the URL or the file that the text is from, and `settings` are a bundle's, by their keys.
    """
    if not _is_openapi(text, address):
        return translate(text, None, Limits())
    from bundlegate.sources.openapi.source import RestService
    from bundlegate.sources.openapi.translation import translate as translate_openapi

    locator = "openapiUrl" if address.lower().startswith(("http://", "https://")) else "openapiFile"
    # A command sends no call, so the addresses need not pass as a deployment's do.
    bundle = BundleConfig.model_construct(**{"id": "openapi", "include": ["*"], locator: address, **settings})
    config = Config.model_validate({"bundles": [{"id": "openapi"}], "manifestTimeoutMillis": _COMMAND_TIMEOUT_MILLIS})
    if address:
        text = asyncio.run(RestService(bundle, "", config).completed(text))
    translation = translate_openapi(text, bundle, config.limits, names_itself="id" not in settings)
    notes = [] if "include" in settings else [_ALL_OPERATIONS]
    if not address and any(found.rule == EXTERNAL_REF for found in translation.findings):
        notes.append(_NO_FOLDER)
    return replace(translation, notes=tuple(notes) if translation.manifest else ())


def _is_openapi(text: bytes, address: str) -> bool:
    try:
        keys = jsontext.decode_with(_members, text, Limits().max_json_depth).keys()
    except jsontext.JsonError:
        is_yaml = address.lower().partition("?")[0].endswith((".yaml", ".yml"))
        return is_yaml or _VERSION_KEY.search(text) is not None
    return "bundleId" not in keys and not keys.isdisjoint(["openapi", "swagger", "paths", "swaggerVersion"])
