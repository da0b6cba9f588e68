"""Handles the console's form that tries a tool.

The call goes to the MCP endpoint within this process, so it passes every check and is audited like any other.
"""

import asyncio
import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from bundlegate.catalog.snapshot import Catalog
from bundlegate.core import jsontext
from bundlegate.core.memory import Account, OverBudgetError
from bundlegate.core.offload import in_background
from bundlegate.gateway.calls.arguments import check_arguments
from bundlegate.gateway.local_client import Client, Message, in_process
from bundlegate.gateway.replica import Gateway
from bundlegate.net.hosts import is_loopback
from bundlegate.schemas.faults import listed
from bundlegate_contract.config_schema import Auth, Config

MAX_FORM_BYTES = 4 * 1024 * 1024
"""A browser writes each byte of Korean text as three characters, so this is room for over 1 MB of any arguments."""
_MAX_SHOWN = 100_000
_MAX_WRITES = 100
_LONG_TOKEN = 12
_TOKEN = re.compile(r"[!-~]*")
_SCHEME = re.compile(r"\Abearer +", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Outcome:
    is_error: bool
    text: str
    request_id: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Submission:
    """What the page shows after a submission. The arguments are exactly those that were typed."""

    name: str
    arguments: str = field(repr=False)
    problem: str = ""
    confirmation: str = ""
    """This is set when the operator has to confirm a write, and is the id that the confirmation sends back."""
    outcome: Outcome | None = None
    is_repeat: bool = False
    """The form had been submitted before. If `confirmation` is set too, this replica does not know the result."""
    is_draft: bool = False
    """The operator has cancelled or refreshed, so the arguments only go back into the form."""


@dataclass(slots=True)
class _Write:
    form: str
    """The id of the form in which the write was typed. A browser submits that form again on going back."""
    digest: bytes
    call: asyncio.Task[Outcome] | None = None
    """The call starts only when the operator confirms it."""


def may_try(config: Config, client_host: str) -> bool:
    """Without auth, only the network protects the tools, so admin.token must not open them to remote clients."""
    return isinstance(config.auth, Auth) or is_loopback(client_host)


class TryForm:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._writes: dict[str, _Write] = {}
        """The latest writes by confirmation id, remembered so that reloading a page never sends one twice."""

    async def submit(self, body: bytes) -> Submission:
        form = dict(await in_background(parse_qsl, body.decode(errors="replace")))
        name, token = form.get("name", ""), _SCHEME.sub("", form.get("token", "").strip())
        submission = Submission(name, form.get("arguments", "").replace("\r\n", "\n").strip() or "{}")
        if "draft" in form:
            return replace(submission, is_draft=True)
        problem = await self._problem(submission, token)
        digest = hashlib.sha256(jsontext.encode([name, submission.arguments])).digest()
        answer, form_id = form.get("confirmation", ""), form.get("form", "")[:100]
        confirmation, write = self._find_write(digest, answer, form_id)
        if write and write.call:
            return replace(submission, outcome=await asyncio.shield(write.call), is_repeat=True)
        catalog = self._gateway.registry.states.catalog
        if catalog is None or (placed := catalog.tools.get(name)) is None:
            return submission
        if self._gateway.draining:
            return replace(submission, problem="The gateway is stopping, so the call was not sent.")
        if problem:
            return replace(submission, problem=problem)
        if write and answer == confirmation:
            # Nothing has been awaited since the look-up, so only one submission gets here.
            write.call = asyncio.create_task(self._call(catalog, submission, token))
            return replace(submission, outcome=await asyncio.shield(write.call))
        if placed.tool.read_only and not answer:
            return replace(submission, outcome=await self._call(catalog, submission, token))
        confirmation = confirmation or self._new_confirmation(_Write(form_id or answer[:100], digest))
        return replace(submission, confirmation=confirmation, is_repeat=bool(answer))

    async def _problem(self, submission: Submission, token: str) -> str | None:
        """Checks a write against its schema too, so that nobody confirms a call that would be refused."""
        config, catalog = self._gateway.config, self._gateway.registry.states.catalog
        placed, max_depth = catalog.tools.get(submission.name) if catalog else None, config.limits.max_json_depth
        problem = await in_background(_problem_of_syntax, submission.arguments, token, max_depth)
        if problem or placed is None or placed.tool.read_only:
            return problem
        bundle = next(each for each in config.bundles if each.id == placed.tool.bundle_id)
        schema, account = (placed.fit or placed.tool).arguments, Account(self._gateway.budget)
        try:
            faults, _ = await check_arguments(account, bundle, max_depth, schema, submission.arguments.encode())
        except (jsontext.JsonError, OverBudgetError) as error:
            return f"The arguments cannot be checked: {error}."
        finally:
            account.close()
        return f"The arguments do not fit the tool:\n{listed(faults)}" if faults else None

    def _find_write(self, digest: bytes, answer: str, form_id: str) -> tuple[str, _Write | None]:
        """Returns the confirmation id and the write that an earlier submission of this form created, if any."""
        for confirmation, write in self._writes.items():
            if write.digest == digest and (answer == confirmation or "" != write.form == (form_id or answer)):
                return confirmation, write
        return "", None

    def _new_confirmation(self, write: _Write) -> str:
        finished = [key for key, each in self._writes.items() if each.call is None or each.call.done()]
        if len(finished) >= _MAX_WRITES:
            del self._writes[finished[0]]
        self._writes[confirmation := secrets.token_urlsafe()] = write
        return confirmation

    async def _call(self, catalog: Catalog, submission: Submission, token: str) -> Outcome:
        request_id, started = f"console-{secrets.token_hex(12)}", time.monotonic()
        headers = {"Host": "localhost", "X-Request-Id": request_id}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        client = Client(in_process(self._gateway.app, self._gateway.config.public_path, "console"), catalog, headers)
        try:
            response = await client.call(submission.name, submission.arguments.encode())
        except jsontext.JsonError:
            response = {}
        seconds = time.monotonic() - started
        is_error, text = await in_background(_describe, response, token)
        return Outcome(is_error, text, request_id, seconds)


def _problem_of_syntax(arguments: str, token: str, max_depth: int) -> str | None:
    if not _TOKEN.fullmatch(token):
        return "A token has only visible ASCII characters, and no space."
    try:
        value = jsontext.decode(text := arguments.encode(), max_depth)
    except jsontext.JsonError as error:
        place = jsontext.place_of_syntax_fault(arguments.encode())
        return "The arguments cannot be read as JSON" + (f" at line {place[0]}" if place else "") + f": {error}."
    return None if isinstance(value, dict) and text.startswith(b"{") else "The arguments must be a JSON object."


def _describe(response: Message, token: str) -> tuple[bool, str]:
    """Returns whether the response is an error, and the text to show for it."""
    if "result" not in response:
        lost = "The endpoint gave no answer that can be read. The audit line says whether the call was sent."
        return True, _redacted(token, response["error"]["message"])[:_MAX_SHOWN] if "error" in response else lost
    result = response["result"]
    if result.get("resultType") == "input_required":
        return True, "The tool asks for input, which this form does not give."
    parts = [_block_text(block) for block in result.get("content", ())]
    if "structuredContent" in result:
        parts.append(_indented(jsontext.encode(result["structuredContent"]).decode()))
    text = _redacted(token, "\n\n".join(dict.fromkeys(parts)))
    return bool(result.get("isError")), text[:_MAX_SHOWN] + ("\n… (cut short)" if len(text) > _MAX_SHOWN else "")


def _block_text(block: dict[str, Any]) -> str:
    return _indented(block["text"]) if block.get("type") == "text" else f"({block.get('type')}, not shown)"


def _indented(text: str) -> str:
    try:
        return msgspec.json.format(text) if len(text) <= _MAX_SHOWN else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _redacted(token: str, text: str) -> str:
    """Hides the token, which a service may echo.

    A short token is hidden only as a whole word, so the token `test` leaves `latest-1` as it is.
    """
    start, end = ("", "") if len(token) >= _LONG_TOKEN else (r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%20))", r"(?![\w-])")
    quoted = jsontext.encode(token).decode()[1:-1]
    # PHP and Gson escape these two characters of Base64.
    for spelling in (token, quoted, quoted.replace("/", r"\/"), quoted.replace("=", r"\u003d")) if token else ():
        text = re.sub(start + re.escape(spelling) + end, "(token)", text)
    return text
