"""The form that tries a tool. Its call enters by the public listener, so it meets every check and is audited."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
import msgspec
from yarl import URL

from bundlegate import jsontext
from bundlegate.gateway import Gateway
from bundlegate.net.failures import UpstreamError
from bundlegate.net.hosts import is_loopback
from bundlegate.offload import rendering
from bundlegate.own_client import Client, Message
from bundlegate_contract.config_schema import Auth, Config

MAX_FORM_BYTES = 256 * 1024
_MAX_SHOWN = 100_000
_MAX_QUESTIONS = 100
_TOKEN = re.compile(r"[!-~]*")
_SCHEME = re.compile(r"\Abearer +", re.IGNORECASE)
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class Outcome:
    is_error: bool
    text: str
    request_id: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Trial:
    """What the next page shows. The token is not in it."""

    name: str
    arguments: str = field(repr=False)
    problem: str = ""
    confirmation: str = ""
    """Set if the operator is asked before a write."""
    outcome: Outcome | None = None


def may_try(config: Config, client_host: str) -> bool:
    """Without auth only the network guards the tools, and admin.token must not be a way around it."""
    return isinstance(config.auth, Auth) or is_loopback(client_host)


class Trials:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._questions: dict[str, bytes] = {}
        """By confirmation, the digest of the write that was asked about. Each is good once, so a reload asks again."""

    async def submit(self, body: bytes) -> Trial:
        form = dict(parse_qsl(body.decode(errors="replace")))
        name, token = form.get("name", ""), _SCHEME.sub("", form.get("token", "").strip())
        arguments = form.get("arguments", "").replace("\r\n", "\n").strip() or "{}"
        trial = Trial(name, _without(token, arguments))
        catalog = self._gateway.registry.states.catalog
        if catalog is None or (placed := catalog.tools.get(name)) is None:
            return trial
        if problem := _problem(arguments, token, self._gateway.config.limits.max_json_depth):
            return replace(trial, problem=problem)
        digest = hashlib.sha256(jsontext.encode([name, arguments])).digest()
        if not placed.tool.read_only and self._questions.pop(form.get("confirmation", ""), None) != digest:
            return replace(trial, confirmation=self._ask(digest))
        request_id, started = f"console-{secrets.token_hex(12)}", time.monotonic()
        headers = {"Host": "localhost", "X-Request-Id": request_id}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # The gateway has the deadline of each call.
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:
                response = await Client(http, self._url(), catalog, headers).call(name, arguments.encode())
        except (aiohttp.ClientError, UpstreamError, jsontext.JsonError):
            response = {}
        seconds = time.monotonic() - started
        is_error, text = await rendering(_told, response, token)
        return replace(trial, outcome=Outcome(is_error, text, request_id, seconds))

    def _ask(self, digest: bytes) -> str:
        if len(self._questions) >= _MAX_QUESTIONS:
            del self._questions[next(iter(self._questions))]
        self._questions[confirmation := secrets.token_urlsafe()] = digest
        return confirmation

    def _url(self) -> str:
        assert self._gateway.address
        host, port = self._gateway.address
        return (
            str(URL.build(scheme="http", host=_LOOPBACK.get(host, host), port=port)) + self._gateway.config.public_path
        )


def _problem(arguments: str, token: str, max_depth: int) -> str | None:
    if not _TOKEN.fullmatch(token):
        return "A token has only visible ASCII characters, and no space."
    try:
        value = jsontext.decode(text := arguments.encode(), max_depth)
    except jsontext.JsonError as error:
        place = jsontext.place_of_syntax_fault(arguments.encode())
        return "The arguments cannot be read as JSON" + (f" at line {place[0]}" if place else "") + f": {error}."
    return None if isinstance(value, dict) and text.startswith(b"{") else "The arguments must be a JSON object."


def _told(response: Message, token: str) -> tuple[bool, str]:
    """Whether it is an error, and its text."""
    if "result" not in response:
        lost = "The public listener gave no answer. The audit line says whether the call was sent."
        return True, _without(token, response["error"]["message"])[:_MAX_SHOWN] if "error" in response else lost
    result = response["result"]
    if result.get("resultType") == "input_required":
        return True, "The tool asks for input, which this form does not give."
    parts = [_block_text(block) for block in result.get("content", ())]
    if "structuredContent" in result:
        parts.append(_indented(jsontext.encode(result["structuredContent"]).decode()))
    text = _without(token, "\n\n".join(dict.fromkeys(parts)))
    return bool(result.get("isError")), text[:_MAX_SHOWN] + ("\n… (cut short)" if len(text) > _MAX_SHOWN else "")


def _block_text(block: dict[str, Any]) -> str:
    return _indented(block["text"]) if block.get("type") == "text" else f"({block.get('type')}, not shown)"


def _indented(text: str) -> str:
    try:
        return msgspec.json.format(text) if len(text) <= _MAX_SHOWN else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _without(token: str, text: str) -> str:
    """A service may echo a header, and an operator may paste into the wrong field."""
    quoted = jsontext.encode(token).decode()[1:-1]
    # PHP and Gson escape these two characters of Base64.
    for spelling in (token, quoted, quoted.replace("/", r"\/"), quoted.replace("=", r"\u003d")) if token else ():
        text = text.replace(spelling, "(token)")
    return text
