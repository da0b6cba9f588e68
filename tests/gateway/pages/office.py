"""A gateway with login, an issuer whose tokens a test can bend, and people's browsers without a screen."""

import re
import secrets
import time
from urllib.parse import parse_qsl

import httpx

from tests.support.gateway import text_of
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.waiting import free_port

LARGE = {"name": "large", "tools": ["pay"], "when": "args.amount > 100", "approve": {"scopes": ["approve"]}}
OWN = {"name": "own", "tools": ["close"], "approve": {"by": "page"}}
INPUT = {"type": "object", "properties": {"amount": {"type": "number"}, "note": {"type": "string"}}}


class Office:
    def __init__(self, lab, *guards, person_claim="sub", **settings):
        self.lab, self.origin, self._grants = lab, f"http://127.0.0.1:{(port := free_port())}", {}
        self.service = lab.service(manifest(tool("pay", inputSchema=INPUT), tool("close"), tool("other")))
        self.issuer = issuer = Issuer(lab.service(), f"{self.origin}/mcp")
        self.metadata = {"issuer": issuer.url, "authorization_endpoint": f"{issuer.url}/authorize"}
        self.metadata["token_endpoint"] = f"{issuer.url}/token"
        issuer.service.routes["/.well-known/openid-configuration"] = self.metadata
        issuer.service.routes["/token"] = lambda seen: self._grants.pop(dict(parse_qsl(seen.body.decode()))["code"])
        login = {"clientId": "pages", "clientSecret": "for-tests", "personClaim": person_claim}
        self._settings = {**issuer.settings(), "login": login, "guards": guards or [LARGE, OWN], **settings}
        self.operator = self.replica(port=port)
        self.gateway = self.operator.gateway

    def bundles(self):
        return [self.service.bundle()]

    def replica(self, **settings):
        return Reloading(self.lab, *self.bundles(), **self._settings | settings)

    def call(self, name, arguments=None, *, at=None, **claims):
        token = self.issuer.token(**{"sub": "ann"} | claims)
        return (at or self.gateway).call(name, arguments, headers=bearer(token))

    def link(self, *arguments, **options):
        """The path of the page on which this call waits."""
        text = text_of(self.call(*arguments, **options))
        assert text.startswith("The call has not run."), text
        return re.search(rf"{self.origin}(/approvals/\S+)", text)[1]

    def browser(self):
        return self.lab.enter_context(httpx.Client(base_url=self.origin, trust_env=False))

    def callback(self, browser, sub, scope="", identity=None, page="/approvals", **claims):
        """Begins a login, and gives the query with which the issuer sends the browser back."""
        return self.grant(httpx.URL(browser.get(page).headers["Location"]).params, sub, scope, identity, **claims)

    def grant(self, asked, sub, scope="", identity=None, **claims):
        """The issuer's answer to the query `asked`."""
        now = int(time.time())
        identity = {"aud": "pages", "sub": sub, "nonce": asked["nonce"], "iat": now, **claims, **(identity or {})}
        tokens = {"access_token": self.issuer.token(sub=sub, scope=scope, **claims)}
        self._grants[code := secrets.token_hex()] = tokens | {"id_token": self.issuer.token(**identity)}
        return {"code": code, "state": asked["state"]}

    def person(self, *who, **claims):
        browser = self.browser()
        reply = browser.get("/login/callback", params=self.callback(browser, *who, **claims))
        assert reply.status_code == 303, reply.text
        return browser

    def decide(self, browser, link, decision="approve", *, at=None, headers=None):
        url = (at or self.gateway).origin
        token = re.search(r'name="token" value="(.*?)"', browser.get(f"{url}/approvals").text)[1]
        form = {"token": token, "decision": decision}
        return browser.post(url + link, data=form, headers={"Origin": self.origin} | (headers or {}))
