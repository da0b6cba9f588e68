"""A small authorization server: it signs access tokens, and publishes its keys on a real socket."""

import itertools
import time

from joserfc import jws, jwt
from joserfc.jwk import JWKRegistry

from tests.support.service import MockService

PUBLIC_URL = "https://mcp.example.com/mcp"
JWKS_PATH = "/jwks"
_CURVES = {"ES256": "P-256", "ES384": "P-384", "ES512": "P-521"}
_NUMBERS = itertools.count()


def new_key(algorithm="RS256"):
    """A private key for this algorithm, with an id of its own."""
    kind, size = {"RS": ("RSA", 2048), "PS": ("RSA", 2048), "ES": ("EC", _CURVES.get(algorithm))}.get(
        algorithm[:2], ("OKP", "Ed25519")
    )
    return JWKRegistry.generate_key(kind, size, {"kid": f"key-{next(_NUMBERS)}"})


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Issuer:
    """`Issuer(lab.service())`, then `lab.gateway(..., **issuer.settings())`. It publishes what is in `keys`."""

    def __init__(self, service: MockService, audience=PUBLIC_URL):
        self.service = service
        self.url = service.url
        self.audience = audience
        self.keys = [new_key()]
        service.routes[JWKS_PATH] = self.key_set

    def key_set(self, _seen=None):
        return {"keys": [key.as_dict(private=False) for key in self.keys]}

    @property
    def fetches(self):
        return [seen for seen in self.service.seen if seen.path == JWKS_PATH]

    def settings(self, jwt=None, **more_auth):
        """A gateway's `auth` and `publicUrl`."""
        trusted = {"issuer": self.url, "audience": self.audience, "jwksUrl": self.url + JWKS_PATH}
        return {"auth": {"jwt": trusted | (jwt or {}), **more_auth}, "publicUrl": self.audience}

    def token(self, *, key=None, algorithm="RS256", header=None, **claims):
        """Good for an hour, and signed with the first key. A claim or a header that is None is left out."""
        key = key or self.keys[0]
        claims = {"iss": self.url, "aud": self.audience, "sub": "user-1", "exp": int(time.time()) + 3600, **claims}
        header = {"alg": algorithm, "kid": key.kid, **(header or {})}
        registry = jws.JWSRegistry(algorithms=[algorithm], strict_check_header=False)
        return jwt.encode(_present(header), _present(claims), key, registry=registry)


def _present(members):
    return {name: value for name, value in members.items() if value is not None}
