"""Takes redisUrl apart. redis-py reads only the URL of one server, so Sentinel's and Cluster's become several."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from bundlegate.core.errors import ConfigError

_PARTS = re.compile(
    r"(?P<scheme>\w+)(\+(?P<kind>\w+))?://(?P<user>[^/?#]*@)?(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)", re.DOTALL
)
_PATHS = {
    "server": (r"(?P<database>/[0-9]*)?/?", "a database's number"),
    "cluster": (r"(?P<database>/0?)?", "empty, since a cluster has one database"),
    "sentinel": (r"/(?P<service>[^/]+)(?P<database>/[0-9]*)?", "the monitored name, as in /mymaster or /mymaster/0"),
}
_SENTINEL_PORT = 26379


class RedisAddress(NamedTuple):
    kind: str
    """One of "server", "sentinel" and "cluster"."""
    urls: list[str]
    """A URL for each host, in the form that redis-py reads."""
    service: str = ""


def redis_address(url: str) -> RedisAddress:
    """Takes apart a URL that the configuration's schema has accepted. Raises ConfigError."""
    parts = _PARTS.fullmatch(url)
    assert parts
    kind, hosts = parts["kind"] or "server", parts["hosts"].split(",")
    if parts["scheme"] == "unix":
        return RedisAddress(kind, [url])
    # Without this check, a piece of the password would be taken for the host.
    if re.search(r"^[^=]*@|#.*@", parts["path"] + parts["query"]):
        raise ConfigError("redisUrl seems to have / ? or # in its password. Write %2F, %3F and %23, and %40 for @.")
    if parts["scheme"] == "redis" and re.search(r"[?&](?:ssl|tls)=(?!false|0)", parts["query"], re.IGNORECASE):
        raise ConfigError("redisUrl has the option ssl or tls, which is not read. For TLS, start the URL with rediss.")
    if kind == "server" and len(hosts) > 1:
        raise ConfigError("redisUrl names several hosts, so it must start with redis+sentinel:// or redis+cluster://.")
    try:
        ports = [urlsplit(f"//{host}").port for host in hosts]
    except ValueError:
        raise ConfigError("redisUrl has a host or a port that is not valid.") from None
    pattern, wanted = _PATHS[kind]
    if not (path := re.fullmatch(pattern, parts["path"])):
        raise ConfigError(f"redisUrl has a path that is not {wanted}.")
    if kind == "sentinel":
        hosts = [host if port else f"{host}:{_SENTINEL_PORT}" for host, port in zip(hosts, ports, strict=True)]
    urls = [
        f"{parts['scheme']}://{parts['user'] or ''}{host}{path['database'] or ''}{parts['query']}" for host in hosts
    ]
    return RedisAddress(kind, urls, unquote(path.groupdict().get("service", "")))
