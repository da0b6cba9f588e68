"""Which embeddings endpoint each view with search uses."""

from typing import NamedTuple

from bundlegate.net.egress import Egress
from bundlegate_contract.config_schema import Config, Embeddings


class Endpoint(NamedTuple):
    key: str
    """The first place in the configuration that has these settings, which messages name."""
    settings: Embeddings
    egress: Egress
    paths: list[str]


def endpoints_of(config: Config) -> list[Endpoint]:
    """Views with equal settings share one endpoint. Raises ConfigError."""
    endpoints: list[Endpoint] = []
    for index, view in enumerate(config.views):
        if view.search and (settings := view.embeddings or config.embeddings):
            if not any(each.settings == settings for each in endpoints):
                key = f"views[{index}].embeddings" if view.embeddings else "embeddings"
                endpoints.append(Endpoint(key, settings, Egress.of(settings, key), []))
            next(each for each in endpoints if each.settings == settings).paths.append(view.path)
    return endpoints
