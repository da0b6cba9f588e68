"""Decides the kind of a source. A kind's HTTP clients are imported only where one is fetched or called."""

from bundlegate.admission.translation import Translation
from bundlegate.sources.seam import Source
from bundlegate.sources.tool_service.translation import translate
from bundlegate_contract.config_schema import Config, Limits

_COMMAND_TIMEOUT_MILLIS = 30_000


def sources_of(config: Config) -> dict[str, Source]:
    """By bundle id, each with connections of its own. Raises ConfigError."""
    from bundlegate.sources.tool_service.source import ToolService

    return {bundle.id: ToolService(bundle, f"bundles[{index}]", config) for index, bundle in enumerate(config.bundles)}


async def fetch_alone(url: str, limits: Limits) -> bytes:
    """For a command that has no configuration. Raises FetchError."""
    from bundlegate.net.egress import Egress
    from bundlegate.sources.documents import Document

    return (await Document(url, {}, Egress(), _COMMAND_TIMEOUT_MILLIS, limits).fetch(None)).text or b""


def translate_alone(text: bytes) -> Translation:
    """For a command that has no configuration."""
    return translate(text, None, Limits())
