"""Sends a gateway the messages that schemathesis generates from the contract."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import httpx
from hypothesis import strategies as st
from schemathesis import GenerationMode

from bundlegate.cli.fuzz.cases import Cases
from bundlegate.cli.fuzz.generation import for_each, values_of
from tests.fuzz.openapi import documented_message, require
from tests.fuzz.operations import operations
from tests.fuzz.verdict import judge
from tests.support.gateway import NAMED_BY, STATELESS, rpc
from tests.support.mirroring import encoded, member, param_headers

_LISTS = {"prompts": "prompts/list", "resources": "resources/list", "resourceTemplates": "resources/templates/list"}


@dataclass
class Tally:
    """Numbers of cases, by the operation that they were generated for."""

    served: Counter = field(default_factory=Counter)
    refused: Counter = field(default_factory=Counter)


def fuzz(url, era, examples, seed, *, relaying=False):
    """Tries up to `examples` valid and as many invalid cases of every method and listed tool.

    Each tool also gets the cases of `bundlegate fuzz`.

    The tools are really called, and must succeed on any valid arguments. `era` is a version without batches.
    With `relaying`, a bundle is an MCP server that has every capability.
    The first fault raises an AssertionError that shows the request.
    """
    with httpx.Client(timeout=30, trust_env=False, verify=False) as http:
        client = _Client(http, url, era, ("tools", "prompts", "resources") if relaying else ("tools",))
        offers = {key: _listed(http, url, era, method)[key] for key, method in _LISTS.items()} if relaying else None
        client.operations = list(operations(era, [], offers))
        _, listing = client.exchange(rpc("tools/list", version=era)[0])
        client.operations = list(operations(era, listing["result"]["tools"], offers))
        tally = Tally()
        for operation in client.operations:
            for bodies in _strategies(operation):
                for_each(bodies, examples, seed, partial(_attempt, client, operation.name, tally))
            if operation.arguments:
                call, _ = rpc("tools/call", {"name": operation.name.partition(" ")[2]}, version=era)
                for arguments in Cases(operation.arguments, examples, seed).all:
                    _attempt(client, operation.name, tally, _with_arguments(call, arguments))
            require(tally.served[operation.name], f"no case of {operation.name} was served")
            require(tally.refused[operation.name], f"no case of {operation.name} was refused; try more examples")
        return tally


def _listed(http, url, era, method):
    body, headers = rpc(method, version=era)
    return http.post(url, json=body, headers=headers).json()["result"]


def _strategies(operation):
    valid = values_of(operation.request)
    yield valid
    yield values_of(operation.request, GenerationMode.NEGATIVE)
    if operation.arguments:
        # A mutation of the whole request nearly always breaks the envelope, and never meets the tool's schema.
        invalid = values_of(operation.arguments, GenerationMode.NEGATIVE)
        yield st.builds(_with_arguments, valid, invalid.filter(lambda body: isinstance(body, dict)))


def _with_arguments(request, arguments):
    return {**request, "params": {**request["params"], "arguments": arguments}}


def _attempt(client, name, tally, body):
    served, _ = client.exchange(body)
    if served is None:
        tally.refused[name] += 1
    elif served.name == name:
        tally.served[name] += 1


class _Client:
    def __init__(self, http, url, era, lists):
        self._http, self._url, self._era, self._lists = http, url, era, lists
        self.operations = []

    def exchange(self, body):
        """The operation that the body is valid for, if any, and the reply, which has been judged."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            sent = json.loads(content.decode("utf-8-sig"))
        except ValueError:
            sent = None
        # An invalid case of one operation can be a valid one of another: without its id, it is a notification.
        operation = next((op for op in self.operations if op.validator.is_valid(sent)), None)
        headers = {"Content-Type": "application/json", "MCP-Protocol-Version": self._era}
        if self._era == STATELESS:
            headers |= self._mirrored(sent)
        with self._http.stream("POST", self._url, content=content, headers=headers) as response:
            reply = None
            try:
                reply = documented_message(response)
                judge(operation, sent, response.status_code, reply, self._lists)
            except AssertionError as fault:
                exchange = f"headers: {headers}\nbody: {content!r}\nreply: {response.status_code} {reply}"
                raise AssertionError(f"{fault}\n{exchange}") from None
        return operation, reply

    def _mirrored(self, sent):
        method, params = member(sent, "method"), member(sent, "params")
        name = member(params, NAMED_BY.get(method)) if isinstance(method, str) else None
        headers = encoded({"Mcp-Method": method, "Mcp-Name": name})
        for operation in self.operations:
            if operation.name == f"{method} {name}" and operation.arguments:
                headers |= param_headers(operation.arguments, member(params, "arguments"))
        return headers
