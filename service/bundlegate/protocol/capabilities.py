"""What a client can be asked for, as far as the gateway relays it. It fits in a byte, so a session id can carry it."""

from typing import Any

from bundlegate.core.jsontext import value_at

_APPS = "io.modelcontextprotocol/ui"
_FLAGS: tuple[tuple[tuple[str, ...], Any], ...] = (
    (("sampling",), {}),
    (("sampling", "tools"), {}),
    (("sampling", "context"), {}),
    (("elicitation",), {}),
    (("elicitation", "url"), {}),
    (("roots",), {}),
    (("roots", "listChanged"), True),
    (("extensions", _APPS), {"mimeTypes": ["text/html;profile=mcp-app"]}),
)
ALL = 2 ** len(_FLAGS) - 1
ROOTS = 0b0110_0000
_NEEDED = {"sampling/createMessage": 0b0000_0001, "elicitation/create": 0b0000_1000, "roots/list": 0b0010_0000}
INPUT = sum(_NEEDED.values())
INPUT_METHODS = frozenset(_NEEDED)
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


def flags_of(capabilities: Any) -> int:
    if not capabilities:
        return 0
    return sum(1 << bit for bit, (path, _) in enumerate(_FLAGS) if value_at(capabilities, path) not in (None, False))


def capabilities_of(flags: int) -> dict[str, Any]:
    capabilities: dict[str, Any] = {}
    for bit, ((name, *inner), value) in enumerate(_FLAGS):
        if flags >> bit & 1:
            capabilities.setdefault(name, {}).update(dict.fromkeys(inner, value))
    if "url" in capabilities.get("elicitation", ()):  # only an empty object implies it
        capabilities["elicitation"]["form"] = {}
    return capabilities


def require(flags: int, method: str, error: type[Exception]) -> None:
    """Raises `error` unless a client with these capabilities can answer a request of this method."""
    if not flags & _NEEDED.get(method, 0):
        raise error(f"the client has not declared the capability {method.partition('/')[0]}")
