"""Fills the manual's tables from the contract, the commands and the list of metrics.

A page asks for one with `<!-- table: KIND ARGUMENTS -->`, and the table runs to `<!-- end of table -->`.
"""

import json
import re
from collections.abc import Iterator

from bundlegate.core.markdown import code, table, text
from bundlegate.gateway.telemetry.metric_table import METRICS, PREFIX
from bundlegate.schemas.public_fields import public_fields

_MARKED = re.compile(r"(<!-- table: (\w+)([^>\n]*)-->\n).*?(<!-- end of table -->)", re.S)
# This finds what is set as code: camelCase and dotted names, paths, and templates such as {baseEndpoint}/{name}.
_LITERAL = re.compile(r"(\{\S+\}|(?<![\w/])/\w+(?:/\w+)*|\b[\w+]+://|(?<!\w)_?[a-z]+(?:[A-Z_][a-zA-Z]+|\.[a-z]+)+)")
_DESCRIBED_ELSEWHERE = ("auth.jwt.tls.", "embeddings.tls.", "views[].embeddings.")


class Tables:
    def __init__(self, schemas: dict[str, dict], commands: str) -> None:
        self._schemas, self._commands = schemas, commands
        self._settings = dict(_fields(schemas["config"], schemas["config"], ""))
        self.unlisted_settings = {key for key in self._settings if not key.startswith(_DESCRIBED_ELSEWHERE)}

    def filled(self, page: str) -> str:
        return _MARKED.sub(lambda m: f"{m[1]}\n{getattr(self, m[2])(*m[3].split())}\n\n{m[4]}", page)

    def settings(self, *wanted: str) -> str:
        """Returns the table of these settings. `a.*` stands for the keys directly under `a`."""
        keys = [key for each in wanted for key in self._settings if each in (key, key.rpartition(".")[0] + ".*")]
        self.unlisted_settings -= set(keys)
        rows = ([code(key), _default(self._settings[key]), _meaning(self._settings[key])] for key in keys)
        return table(["Key", "Default", "Meaning"], rows)

    def restarts(self) -> str:
        return ", ".join(code(key) for key, field in self._settings.items() if field.get("x-restart")) + "."

    def commands(self) -> str:
        return self._commands

    def metrics(self) -> str:
        rows = (
            [code(PREFIX + m.name), m.type, ", ".join(map(code, m.labels)), with_code(m.meaning)]
            for m in METRICS.values()
        )
        return table(["Metric", "Type", "Labels", "Meaning"], rows)

    def outcomes(self) -> str:
        schema = self._schemas["outcome"]
        pairs = zip(schema["enum"], schema["x-enum-descriptions"], strict=True)
        return table(["Outcome", "Meaning"], ([code(name), with_code(meaning)] for name, meaning in pairs))

    def fields(self, name: str) -> str:
        fields = self._schemas[name]["properties"].items()
        return table(["Field", "Meaning"], ([code(key), with_code(field["description"])] for key, field in fields))

    def public(self) -> str:
        fields = public_fields(self._schemas["manifest"])
        return ", ".join(code(".".join(field.path)) for field in fields) + "."


def _fields(root: dict, holder: dict, prefix: str) -> Iterator[tuple[str, dict]]:
    for name, field in holder.get("properties", {}).items():
        yield prefix + name, field | {"is_required": name in holder.get("required", ())}
        for inner in [field.get("items"), *field.get("anyOf", [field])]:
            if inner and "$ref" in inner:
                step = name + ("[]." if inner is field.get("items") else ".")
                yield from _fields(root, root["$defs"][inner["$ref"].rpartition("/")[2]], prefix + step)


def _default(field: dict) -> str:
    default = field.get("default")
    if default in (None, "", [], {}):
        return "required" if field["is_required"] else "none"
    shown = code(default if isinstance(default, str) else json.dumps(default))
    return f"{shown} ({default >> 20} MiB)" if type(default) is int and default and default % 2**20 == 0 else shown


def _meaning(field: dict) -> str:
    bounds = f" From {field['minimum']:,} to {field['maximum']:,}." if "maximum" in field else ""
    return with_code(field["description"] + bounds)


def with_code(words: str, literal: re.Pattern[str] = _LITERAL) -> str:
    """Escapes the words for Markdown, and sets whatever `literal` matches as code."""
    pieces = literal.split(words)
    # `text` strips its input, so a placeholder stands in for each literal and keeps the spaces around it.
    marked = text("".join("\ue000" if index % 2 else piece for index, piece in enumerate(pieces)))
    literals = iter(pieces[1::2])
    return re.sub("\ue000", lambda _: code(next(literals).strip("'")), marked)
