"""The `bundlegate call` that repeats a call. A POSIX shell reads it as it is meant, and it holds no secret."""

import shlex
from typing import Any

from bundlegate.cli.check.escaping import inert
from bundlegate.cli.headers import headers_without_secrets
from bundlegate.cli.targets import Target
from bundlegate.core.credential_text import recognised
from bundlegate.core.jsontext import encode

_FLAGS = {"id": "--bundle-id", "namePrefix": "--name-prefix", "include": "--include", "exclude": "--exclude"}


class Repeater:
    def __init__(self, target: Target) -> None:
        self._target = target
        headers, self.variables = headers_without_secrets()
        """What the user must set, by name."""
        self._headers = [word for line in headers for word in ("--header", shlex.quote(line))]

    def command(self, tool: str, arguments: dict[str, Any]) -> str:
        target, words = self._target, ["bundlegate", "call"]
        words += (
            ["--config", shlex.quote(target.file.name)] if target.file else [self._address("SOURCE", target.source)]
        )
        words += self._headers
        if target.base_endpoint:
            words += ["--base-endpoint", self._address("BASE_ENDPOINT", target.base_endpoint)]
        if target.timeout_seconds:
            words += ["--timeout", f"{target.timeout_seconds:g}"]
        for key, flag in _FLAGS.items():
            given = target.settings.get(key, [])
            words += [
                word for each in ([given] if isinstance(given, str) else given) for word in (flag, shlex.quote(each))
            ]
        words += ["--output-schemas"] if target.settings.get("outputSchemas") else []
        words += ["--"] if tool.startswith("-") else []
        return " ".join([*words, shlex.quote(tool), shlex.quote(inert(encode(arguments).decode()))])

    def _address(self, variable: str, address: str | None) -> str:
        if address and "?" not in address and not recognised(address):
            return shlex.quote(address)
        self.variables[variable] = "the URL that you gave, which may hold a token"
        return f'"${variable}"'
