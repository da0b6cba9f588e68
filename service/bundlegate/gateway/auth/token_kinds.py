"""Tells access tokens from the other JWTs that an issuer signs with the same keys.

RFC 9068 gives access tokens a type of their own, but few issuers write it, so each has its own marks.
"""

from collections.abc import Mapping
from typing import Any

_ID_TOKEN = "an ID token"
_LOGOUT_TOKEN = "a logout token"
_KEYCLOAK_TYPES = {
    "id": _ID_TOKEN,
    "serialized-id": _ID_TOKEN,
    "logout": _LOGOUT_TOKEN,
    "refresh": "a refresh token",
    "offline": "a refresh token",
}


def other_kind(header: Mapping[str, Any], claims: Mapping[str, Any], audiences: frozenset[str]) -> str | None:
    """What a token is and how that shows, unless it is an access token."""
    media_type, keycloak_type, cognito_use = _word(header, "typ"), _word(claims, "typ"), _word(claims, "token_use")
    if isinstance(events := claims.get("events"), dict) and any(":" in name for name in events):  # named by URIs
        return f"{_LOGOUT_TOKEN} or another security event, by its claim events"
    if media_type.endswith("+jwt") and not media_type.endswith("at+jwt"):
        return "another kind of JWT, by its header typ"
    if keycloak_type in _KEYCLOAK_TYPES:
        return f"{_KEYCLOAK_TYPES[keycloak_type]}, by its claim typ"
    if cognito_use and not cognito_use.startswith("access"):
        return f"{_ID_TOKEN if cognito_use == 'id' else 'another kind of JWT'}, by its claim token_use"
    if media_type.endswith("at+jwt") or keycloak_type == "bearer" or cognito_use:
        return None
    sign = _sign_of_id_token(claims, audiences)
    return sign and f"{_ID_TOKEN}, by {sign}"


def _sign_of_id_token(claims: Mapping[str, Any], audiences: frozenset[str]) -> str | None:
    for name in ("at_hash", "c_hash"):
        if name in claims:
            return f"its claim {name}"
    if "scope" in claims or "scp" in claims:  # some issuers copy the nonce into access tokens
        return None
    if "nonce" in claims:
        return "its claim nonce"
    # A client need not send a nonce. Entra ID names the client in access tokens only, and gives both kinds `roles`.
    if {"tid", "ver", "uti"} <= claims.keys() and claims.keys().isdisjoint(("azp", "appid")):
        return "its lack of azp and appid"
    # Spring Authorization Server addresses both kinds to the client, but writes azp in one and nbf in the other.
    if isinstance(client := claims.get("azp"), str) and client in audiences and "nbf" not in claims:
        return "an azp that is its own aud"
    return None


def _word(members: Mapping[str, Any], name: str) -> str:
    return value.lower() if isinstance(value := members.get(name), str) else ""
