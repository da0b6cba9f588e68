"""Makes the Redis client, for a single server, for a primary that Sentinels name, or for a Cluster."""

import re
import ssl
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster, Sentinel, SentinelConnectionPool, SSLConnection
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from bundlegate.config.redis_url import RedisAddress, redis_address
from bundlegate.core.errors import ConfigError

Client = Redis | RedisCluster

# After this time, a silent Sentinel or node is skipped and the next one is tried.
_NEXT_HOST_SECONDS = 1
_DEFAULT_PORT = 6379
# A cluster's pool fails a command when it is full and cannot be made to wait, so it has to be large.
_CLUSTER_CONNECTIONS = 1000
_OPTION_ERRORS = (ValueError, TypeError, RedisError, RedisClusterException)


class _WaitingSentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Combines two of redis-py's pools, so that it both finds the primary and waits for a free connection."""


def connect(url: str) -> Client:
    """Checks the URL and returns a client, which connects only when it is first used. Raises ConfigError."""
    try:
        _check_certificates(parse_url(redis_address(url).urls[0]))
        return _client(url)
    except _OPTION_ERRORS:
        raise ConfigError(
            f"redisUrl has {_refused_option(url)} that is unknown, or whose value is not valid."
        ) from None


def _client(url: str) -> Client:
    address = redis_address(url)
    if address.kind == "cluster":
        return RedisCluster(**cluster_options(address))
    if address.kind == "sentinel":
        client = _through_sentinels(address)
    else:
        # The default pool fails a command when it is full. This one lets a burst of calls wait for a connection.
        client = Redis.from_pool(BlockingConnectionPool.from_url(url, retry=Retry(NoBackoff(), 1)))
    client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
    return client


def _refused_option(url: str) -> str:
    """Finds the bad option by trying each alone, because redis-py's own message may quote a secret value."""
    for option in re.finditer(r"[?&](([a-z_]+)=[^&]*)", url):
        try:
            _client(f"{url.partition('?')[0]}?{option[1]}")
        except _OPTION_ERRORS:
            return f"an option, {option[2]},"
    return "an option"


def cluster_options(address: RedisAddress) -> dict[str, Any]:
    hosts, options = _hosts_and_options(address)
    defaults = {"socket_connect_timeout": _NEXT_HOST_SECONDS, "max_connections": _CLUSTER_CONNECTIONS}
    return {"startup_nodes": [ClusterNode(*host) for host in hosts], **defaults, **options}


def _through_sentinels(address: RedisAddress) -> Redis:
    hosts, options = _hosts_and_options(address)
    sentinel_options = {name: value for name, value in options.items() if name.startswith("ssl")}
    sentinel_options |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinel_options |= {"socket_timeout": _NEXT_HOST_SECONDS, "socket_connect_timeout": _NEXT_HOST_SECONDS}
    sentinels = Sentinel(hosts, sentinel_kwargs=sentinel_options, **options)
    client: Redis = sentinels.master_for(address.service, connection_pool_class=_WaitingSentinelPool)
    return client


def _hosts_and_options(address: RedisAddress) -> tuple[list[tuple[str, int]], dict[str, Any]]:
    parsed: list[dict[str, Any]] = [dict(parse_url(url)) for url in address.urls]
    hosts = [(options.pop("host", "localhost"), options.pop("port", _DEFAULT_PORT)) for options in parsed]
    secure = parsed[0].pop("connection_class", None) is SSLConnection
    return hosts, {**parsed[0], "ssl": secure, "retry": Retry(NoBackoff(), 1)}


def _check_certificates(options: Any) -> None:
    """Reads the TLS files now. redis-py reads them only on connecting, where a typo would pass for an outage."""
    if options.get("connection_class") is not SSLConnection and any(name.startswith("ssl_") for name in options):
        raise ConfigError("redisUrl has an ssl_ option, which has no effect unless the URL starts with rediss.")
    context, names = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_ca_certs"
    try:
        if authorities := options.get("ssl_ca_certs"):
            context.load_verify_locations(authorities)
        if certificate := options.get("ssl_certfile"):
            names = "ssl_certfile or ssl_keyfile"
            context.load_cert_chain(certificate, options.get("ssl_keyfile"), options.get("ssl_password", ""))
    except OSError as error:
        reason = "it is not PEM, or the key does not fit" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"redisUrl's {names} cannot be read: {reason}.") from None
