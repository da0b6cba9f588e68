"""Explains a Redis failure for the log. redis-py's own messages can hold a command's arguments or a password."""

_CAUSES = {
    "mismatch": "its certificate is for another host name",
    "certificate has expired": "its certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted; name a private CA in redisUrl, as ?ssl_ca_certs=FILE",
    "CERTIFICATE_REQUIRED": "it wants a client certificate; add ssl_certfile and ssl_keyfile to redisUrl",
    "MovedError": "it is a node of a cluster; start redisUrl with redis+cluster://",
    "ClusterDownError": "it is a cluster that is down, or a node of one that redisUrl must name with redis+cluster://",
    "Cluster mode is not enabled": "it is not a cluster; leave +cluster out of redisUrl",
    "unknown command 'SENTINEL'": "it is not a Sentinel; leave +sentinel out of redisUrl",
    "unknown command": "it lacks a command; if it is a Sentinel, write redis+sentinel://HOST:PORT/NAME",
    "AuthenticationError": "it refuses the user or the password; a Sentinel's is ?sentinel_password= in redisUrl",
    "ReadOnlyError": "it is a replica; name the primary, or its Sentinels with redis+sentinel://",
    "MasterNotFoundError": "no Sentinel that answers knows a primary of that name",
}


def cause_of(error: Exception) -> str:
    name = type(error).__name__
    said = f"{name} {error} {error.__cause__}"
    return next((f"{name}: {cause}" for words, cause in _CAUSES.items() if words in said), name)
