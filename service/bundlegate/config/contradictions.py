"""The rules between settings, which the configuration's schema cannot state."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from bundlegate.config.bundles import addresses_of, bundle_contradictions
from bundlegate.config.guards import guard_contradictions
from bundlegate.config.people import people_contradictions
from bundlegate.config.public_urls import public_urls
from bundlegate.config.redis_url import redis_address
from bundlegate.core.errors import ConfigError
from bundlegate.core.jsontext import Path
from bundlegate.net.hosts import is_loopback
from bundlegate_contract.config_schema import Auth, Config


def contradictions(config: Config, filled: Mapping[Path, str]) -> Iterator[str]:
    """`filled` names the environment variable of each setting that has read one."""
    if config.auth is None and not is_loopback(config.host):
        yield "host is not a loopback address, so auth is required. Write `auth: none` if the network is the guard."
    if isinstance(config.auth, Auth):
        yield from _auth_contradictions(config.auth, config)
    elif config.access:
        yield "access needs auth with tokens or jwt: without it no caller has a scope."
    if (admin := config.admin) and admin.token is None and not is_loopback(admin.host):
        yield "admin.host is not a loopback address, so admin.token is required."
    for key, listener in (("allowedHosts", config), ("admin.allowedHosts", admin)):
        is_empty = listener and "allowed_hosts" in listener.model_fields_set and not listener.allowed_hosts
        if listener and is_empty and not is_loopback(listener.host):
            yield f"{key} is empty, and so would restrict nothing. Add a name, or remove the key to serve any Host."
    if admin and admin.port == config.port != 0:
        yield "admin.port is the same as port. The admin listener needs a port of its own."
    paths = [view.path.rstrip("/") for view in config.views]
    yield from _repeats("views", "path", paths)
    if (main := config.public_path.rstrip("/")) in paths:
        yield f"views[{paths.index(main)}].path is the same as publicPath."
    yield from list(_bad_addresses("publicUrl", [config.public_url or ""])) or _views_at_public_url(config)
    yield from _search_contradictions(config)
    yield from _repeats("bundles", "id", [bundle.id for bundle in config.bundles])
    known = {bundle.id for bundle in config.bundles}
    for index, rule in enumerate(config.access):
        for position in (position for position, id_ in enumerate(rule.bundles or ()) if id_ not in known):
            yield f"access[{index}].bundles[{position}] is not the id of a bundle."
    yield from _repeats("guards", "name", [guard.name for guard in config.guards])
    yield from guard_contradictions(config, filled)
    yield from people_contradictions(config)
    if config.published_key_files and not config.signing_key_file:
        yield "publishedKeyFiles needs signingKeyFile."
    yield from _redis_contradictions(config.redis_url)
    yield from _bad_addresses("allowedOrigins", config.allowed_origins)
    for index, bundle in enumerate(config.bundles):
        for key, urls in addresses_of(bundle).items():
            yield from _bad_addresses(f"bundles[{index}].{key}", urls)
        yield from bundle_contradictions(f"bundles[{index}]", bundle, config)


def _redis_contradictions(url: str | None) -> Iterator[str]:
    try:
        if url:
            redis_address(url)
    except ConfigError as error:
        yield str(error)


def _search_contradictions(config: Config) -> Iterator[str]:
    endpoints = {"embeddings": config.embeddings}
    for index, view in enumerate(config.views):
        endpoints[f"views[{index}].embeddings"] = view.embeddings
        for key, value in (("alwaysList", view.always_list), ("embeddings", view.embeddings)):
            if value and not view.search:
                yield f"views[{index}].{key} has no effect without `search: true`."
    for key, settings in endpoints.items():
        if settings:
            yield from _bad_addresses(f"{key}.url", [settings.url])
            yield from _bad_addresses(f"{key}.proxy", [settings.proxy or ""])


def _views_at_public_url(config: Config) -> Iterator[str]:
    urls = public_urls(config)
    for index, url in enumerate(urls[1:]):
        if url == urls[0]:
            yield f"views[{index}].path gives the view the URL in publicUrl, which is the main endpoint's."


def _auth_contradictions(auth: Auth, config: Config) -> Iterator[str]:
    if not (auth.tokens or auth.jwt):
        yield "auth needs tokens or jwt: without one no caller is let in."
    yield from _repeats("auth.tokens", "token", [entry.token for entry in auth.tokens or ()])
    if auth.jwt:
        yield from _bad_addresses("auth.jwt.jwksUrl", [auth.jwt.jwks_url])
        yield from _bad_addresses("auth.jwt.proxy", [auth.jwt.proxy or ""])
        if config.public_url is None:
            yield "auth.jwt needs publicUrl, from which clients learn where to get a token."
        if auth.jwt.tls and not any(url.startswith("https:") for url in (auth.jwt.jwks_url, auth.jwt.proxy or "")):
            yield "auth.jwt.tls has no effect, because auth.jwt.jwksUrl is not an https URL."
    if config.admin and config.admin.token in [entry.token for entry in auth.tokens or ()]:
        yield "admin.token is also in auth.tokens, which would make that caller an operator."


def _repeats(key: str, field: str, values: list[str]) -> Iterator[str]:
    for index, value in enumerate(values):
        if (first := values.index(value)) != index:
            yield f"{key}[{index}].{field} is the same as {key}[{first}].{field}."


def _bad_addresses(key: str, urls: list[str]) -> Iterator[str]:
    for url in urls:
        try:
            _ = urlsplit(url).port
        except ValueError:
            yield f"{key} has a host or a port that is not valid."
