"""An authorization server's token endpoint, on a real socket."""

import base64
from urllib.parse import parse_qsl, unquote_plus

from tests.support.service import Answer

CLIENT_ID = "gate:way 1"
SECRET = "s3cret+/%&= 비밀-0123456789"


class TokenEndpoint:
    """`fields` go into each grant. `instead`, an Answer or a function of a Seen, comes first unless it gives None."""

    def __init__(self, service, method="basic", **fields):
        self.service, self.method, self.fields = service, method, fields
        self.issued, self.instead = [], None
        service.routes["/token"] = self._answer

    def settings(self, **more):
        return {"tokenUrl": f"{self.service.url}/token", "clientId": CLIENT_ID, "clientSecret": SECRET, **more}

    @property
    def requests(self):
        return [seen for seen in self.service.seen if seen.path == "/token"]

    def _answer(self, seen):
        if answer := self.instead(seen) if callable(self.instead) else self.instead:
            return answer
        form = dict(parse_qsl(seen.body.decode()))
        if self.method == "basic":
            pair = base64.b64decode(seen.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            client = list(map(unquote_plus, pair.split(":")))
        else:
            client = [form.get("client_id"), form.get("client_secret")]
        if client != [CLIENT_ID, SECRET] or form["grant_type"] != "client_credentials":
            return Answer({"error": "invalid_client"}, 401)
        self.issued.append(f"access/token+{len(self.issued):012}")
        return {"access_token": self.issued[-1], "token_type": "Bearer", **self.fields}
