"""A Tool Service with planted faults, and its mended twin. No fault shows with a tool's own example."""

import datetime
import json
import re
import sqlite3
import struct
import time

from tests.support.manifests import manifest, tool
from tests.support.service import Answer

KEY = "k3y-of-the-sample-0123456789"
_CONTRACT = {"type": "string", "pattern": "^C-[0-9]{4}$", "examples": ["C-1001"]}
_AMOUNT = {"type": "object", "properties": {"won": {"type": "integer", "minimum": 0}}, "required": ["won"]}
_TOOLS, _HANDLERS = [], {}

PLANTED = [
    ("search", "server-error", "name"),  # Korean text is encoded as Latin-1
    ("search", "server-error", "size"),  # a division by zero
    ("note", "server-error", "text"),  # a column that counts bytes
    ("find", "server-error", "word"),  # a quote in SQL
    ("page", "server-error", "offset"),  # an overflow of 32 bits
    ("renewal", "server-error", "start"),  # a year after a leap day
    ("total", "server-error", "items"),  # the maximum of an empty list
    ("contract", "bad-reply", "view"),  # a required field is missing, for one enum value of a real record
    ("refund", "bad-reply", "percent"),  # a negative amount at the upper bound
    ("export", "bad-reply", "pretty"),  # HTML in place of JSON
    ("history", "timeout", "years"),  # a hang
    ("branch", "broken-connection", "code"),  # a dropped connection
    ("rates", "server-error", "currency"),  # 503 for most values, which opens a breaker
    ("rates", "server-error", "day"),  # a null that the schema allows, behind that breaker
    ("apply", "server-error", "applicant"),  # the initial of an empty name
    ("apply", "server-error", "applicant"),  # the same name as a format string
    ("apply", "server-error", "applicant"),  # the oldest age has no band
]


def _tool(*required, output=None, read=True, timeout_millis=None, **properties):
    def register(handler):
        schema = {"type": "object", "properties": properties, "required": list(required)}
        fields = {"annotations": {"readOnlyHint": read}} | ({"outputSchema": output} if output else {})
        fields |= {"_meta": {"version": "1.0.0", "timeoutMillis": timeout_millis}} if timeout_millis else {}
        _TOOLS.append(tool(handler.__name__, inputSchema=schema, **fields))
        _HANDLERS[handler.__name__] = handler

    return register


@_tool(name={"type": "string", "maxLength": 20}, size={"type": "integer", "minimum": 0, "maximum": 100})
def search(faulty, name="", size=10, **_):
    return {"key": name.encode("latin-1" if faulty else "utf-8").hex(), "pages": 100 // (size if faulty else size or 1)}


@_tool("text", text={"type": "string", "maxLength": 40})
def note(faulty, text, **_):
    if len(text.encode() if faulty else text) > 100:
        raise ValueError("value too large for column")
    return {}


@_tool("word", word={"type": "string", "pattern": "^[ -~]*$"})
def find(faulty, word, **_):
    statement = (f"select '{word}'",) if faulty else ("select ?", [word])
    return {"rows": len(sqlite3.connect(":memory:").execute(*statement).fetchall())}


@_tool(offset={"type": "integer", "minimum": 0})
def page(faulty, offset=0, **_):
    return {"cursor": struct.pack("i", offset).hex() if faulty else str(offset)}


@_tool("start", start={"type": "string", "format": "date", "examples": ["2025-03-01"]})
def renewal(faulty, start, **_):
    day = datetime.date.fromisoformat(start)
    if not 1900 < day.year < 2100:
        return Answer({"message": "지원하지 않는 연도입니다"}, status=422)
    return {"end": str(day.replace(year=day.year + 1) if faulty else day + datetime.timedelta(365))}


@_tool("items", items={"type": "array", "items": _AMOUNT})
def total(faulty, items, **_):
    return {"largest": max([each["won"] for each in items] + ([] if faulty else [0]))}


@_tool("contractNo", contractNo=_CONTRACT, view={"enum": ["요약", "상세", "해지"]}, output=_AMOUNT)
def contract(faulty, contractNo, view="요약", **_):
    if contractNo != "C-1001":
        return Answer({"message": "계약이 없습니다"}, status=404)
    return {} if faulty and view == "해지" else {"won": 42_000}


@_tool("percent", percent={"type": "integer", "minimum": 1, "maximum": 7300}, output=_AMOUNT)
def refund(faulty, percent, **_):
    return {"won": 7300 - faulty - percent}


@_tool(pretty={"type": "boolean"}, output=_AMOUNT)
def export(faulty, pretty=False, **_):
    return Answer("<p>1</p>", content_type="text/html") if faulty and pretty else {"won": 1}


@_tool(years={"type": "integer", "minimum": 1, "maximum": 30}, timeout_millis=2000)
def history(faulty, years=1, **_):
    time.sleep(3 if faulty and years == 30 else 0)
    return {}


@_tool("code", code={"type": "string", "maxLength": 8, "examples": ["SEL"]})
def branch(faulty, code, **_):
    return None if faulty and re.fullmatch(r"\s+", code) else {}


@_tool(currency={"enum": ["KRW", *"ABCDEFGH"]}, day={"type": ["integer", "null"], "minimum": 1, "maximum": 3})
def rates(faulty, currency="KRW", day=1, **_):
    return Answer(status=503) if faulty and currency != "KRW" else {"rate": 1 + (day if faulty else day or 1)}


_PERSON = {"name": {"type": "string", "maxLength": 9}, "age": {"type": "integer", "minimum": 0, "maximum": 80}}


@_tool("applicant", applicant={"type": "object", "properties": _PERSON, "required": ["name", "age"]})
def apply(faulty, applicant, **_):
    name, bands = applicant["name"], "abcd" if faulty else "abcde"
    return {"title": name[0] + name % () if faulty else name[:1] + name, "band": bands[int(applicant["age"]) // 20]}


@_tool("ticket", ticket={"type": "string", "minLength": 12, "maxLength": 12, "pattern": "^[0-9]+$"})
def status(_faulty, **_):
    return Answer({"message": "그런 접수 번호는 없습니다"}, status=404)


@_tool("contractNo", contractNo=_CONTRACT, read=False)
def cancel(faulty, **_):
    return Answer(status=500) if faulty else {}


def sample_service(lab, *, faulty):
    def guarded(respond):
        return lambda seen: respond(seen) if seen.headers["X-Api-Key"] == KEY else Answer(status=401)

    def route(handler):
        def respond(seen):
            try:
                return handler(faulty, **json.loads(seen.body))
            except Exception:
                return Answer(status=500)

        return guarded(respond)

    service = lab.service(guarded(lambda _: manifest(*_TOOLS)))
    service.routes |= {f"/tools/{name}": route(handler) for name, handler in _HANDLERS.items()}
    return service
