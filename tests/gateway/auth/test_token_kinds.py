"""Tokens with the claims that each issuer's documentation or source gives them, all addressed to the gateway."""

import pytest

from tests.support.issuer import PUBLIC_URL, Issuer, bearer
from tests.support.manifests import manifest, tool

NO_TYPE = {"header": {"typ": None}}
KEYCLOAK = {"azp": "agent", "sid": "s", "auth_time": 1, "acr": "1"}
ENTRA = {"tid": "t", "oid": "o", "uti": "u", "ver": "2.0", "nbf": 1, "roles": ["read"]}
OKTA = {"ver": 1, "auth_time": 1, **NO_TYPE}
COGNITO = {"origin_jti": "o", "event_id": "e", "auth_time": 1, **NO_TYPE}
SPRING = {"jti": "j", **NO_TYPE}
LOGOUT = {"sid": "s", "events": {"http://schemas.openid.net/event/backchannel-logout": {}}}

ACCESS_TOKENS = {
    "keycloak": {**KEYCLOAK, "typ": "Bearer", "scope": "openid read"},
    "keycloak-with-nonce": {**KEYCLOAK, "typ": "Bearer", "nonce": "n", "azp": PUBLIC_URL},
    "entra-user": {**ENTRA, "azp": "agent", "azpacr": "0", "scp": "read"},
    "entra-application": {**ENTRA, "azp": "job", "azpacr": "1"},
    "entra-application-for-itself": {**ENTRA, "azp": PUBLIC_URL, "azpacr": "1"},
    "entra-v1-application": {**ENTRA, "ver": "1.0", "appid": "job", "appidacr": "1"},
    "okta": {**OKTA, "jti": "AT.1", "cid": "agent", "uid": "u", "scp": ["openid", "read"]},
    "cognito": {**COGNITO, "token_use": "access", "client_id": PUBLIC_URL, "aud": None, "scope": "api/read"},
    "cognito-for-a-resource": {**COGNITO, "token_use": "access", "client_id": "agent", "scope": "api/read"},
    "spring": {**SPRING, "nbf": 1, "scope": ["openid", "read"]},
    "spring-without-scopes": {**SPRING, "nbf": 1},
    "rfc-9068": {"header": {"typ": "application/AT+JWT"}, "client_id": "agent", "nonce": "n"},
    "nonce-beside-scopes": {"nonce": "n", "scp": "read"},
    "own-claims": {"typ": "employee", "events": ["conference"]},
}
OTHER_TOKENS = {
    "keycloak-id": ({**KEYCLOAK, "typ": "ID"}, "an ID token, by its claim typ"),
    "keycloak-refresh": ({**KEYCLOAK, "typ": "Refresh", "scope": "read"}, "a refresh token"),
    "keycloak-logout": ({**LOGOUT, "typ": "Logout"}, "a logout token"),
    "entra-id": ({**ENTRA, "nonce": "n"}, "an ID token, by its claim nonce"),
    "entra-id-without-nonce": (ENTRA, "an ID token"),
    "okta-id": ({**OKTA, "jti": "ID.1", "idp": "i", "amr": ["pwd"], "at_hash": "h"}, "by its claim at_hash"),
    "cognito-id": ({**COGNITO, "token_use": "id"}, "an ID token, by its claim token_use"),
    "spring-id": ({**SPRING, "azp": PUBLIC_URL, "nonce": "n", "sid": "s"}, "an ID token"),
    "spring-id-without-nonce": ({**SPRING, "azp": PUBLIC_URL, "sid": "s"}, "an ID token"),
    "hybrid-flow-id": ({"c_hash": "h", "scope": "read"}, "by its claim c_hash"),
    "logout": (LOGOUT, "by its claim events"),
    "typed-logout": ({"header": {"typ": "logout+jwt"}}, "by its header typ"),
    "cognito-of-another-client": ({"token_use": "access", "client_id": "other", "aud": None}, "another service"),
    "cognito-for-another-resource": ({"token_use": "access", "client_id": PUBLIC_URL, "aud": "x"}, "another service"),
    "client-id-without-aud": ({"client_id": PUBLIC_URL, "aud": None}, "claim aud"),
}


@pytest.fixture(scope="module")
def issuer(module_lab):
    return Issuer(module_lab.service(manifest(tool())))


@pytest.fixture(scope="module")
def gateway(module_lab, issuer):
    return module_lab.gateway(issuer.service.bundle(), **issuer.settings())


@pytest.mark.parametrize("name", ACCESS_TOKENS)
def test_each_issuers_access_token_is_accepted(gateway, issuer, name):
    assert gateway.names(headers=bearer(issuer.token(**ACCESS_TOKENS[name]))) == ["echo"]


@pytest.mark.parametrize("name", OTHER_TOKENS)
def test_token_for_another_purpose_is_refused_with_the_reason(gateway, issuer, name):
    claims, reason = OTHER_TOKENS[name]
    reply = gateway.request("tools/list", headers=bearer(issuer.token(**claims)))
    assert reply.status_code == 401
    assert reason in reply.json()["error"]["message"]
