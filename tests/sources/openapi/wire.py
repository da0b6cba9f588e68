"""Many small documents behind one real gateway, and the requests that reach a real socket."""

import email.parser
import email.policy
from typing import NamedTuple

from bundlegate.core import jsontext
from tests.support.gateway import rpc, text_of
from tests.support.service import Answer
from tests.support.waiting import eventually


class Case(NamedTuple):
    """Its document has one operation, `op`. Arguments may be JSON text."""

    document: dict
    arguments: dict | str
    expected: object
    settings: dict | None = None


class Wire:
    def __init__(self, lab, cases):
        self._cases = cases
        self._prefixes = {name: f"c{index}_" for index, name in enumerate(cases)}
        self._service = service = lab.service()
        bundles = []
        for name, prefix in self._prefixes.items():
            service.routes[f"/{prefix}.json"] = Answer(jsontext.encode(cases[name].document))
            address = {"id": prefix[:-1], "openapiUrl": f"{service.url}/{prefix}.json", "namePrefix": prefix}
            bundles.append({**address, "include": ["op"], **(cases[name].settings or {})})
        self._gateway = lab.gateway(*bundles, refreshIntervalMillis=3_600_000)
        eventually(lambda: len(self._gateway.names()) == len(cases), seconds=60)

    def run(self, name):
        """The request that arrived, or the text of a refusal that sent nothing."""
        self._service.seen.clear()
        result = call(self._gateway, self._prefixes[name] + "op", self._cases[name].arguments)
        calls = [seen for seen in self._service.seen if seen.path not in self._service.routes]
        if not calls:
            assert result["isError"]
            return text_of(result)
        [seen] = calls
        return seen


def call(gateway, name, arguments):
    """With every digit of a number."""
    arguments = jsontext.verbatim(arguments.encode()) if isinstance(arguments, str) else arguments
    message = jsontext.encode(rpc("tools/call", {"name": name, "arguments": arguments})[0])
    reply = gateway.http.post(gateway.url, content=message, headers={"Content-Type": "application/json"})
    assert "result" in reply.json(), reply.text
    return reply.json()["result"]


def parts_of(seen):
    """The name, file name, content type and bytes of each."""
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + seen.body)
    return [
        (
            part["Content-Disposition"].params["name"],
            part.get_filename(),
            dict(part.raw_items()).get("Content-Type"),
            part.get_payload(decode=True),
        )
        for part in message.iter_parts()
    ]
