"""Picks the texts of a tool that are searched."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bundlegate.catalog.search.words import parts_of, runs
from bundlegate.core.jsontext import verbatim
from bundlegate.schemas.public_fields import further_fields, title_of

_MAX_SUMMARY_LENGTH = 1000
_BY_NAME = frozenset(["patternProperties", "dependentSchemas", "$defs", "definitions"])
_NO_SCHEMAS = frozenset(["default", "example", "examples", "required", "type", "not"])


class Document(NamedTuple):
    public: bytes
    """The tool's entry in tools/list."""
    aliases: Sequence[str] = ()


class Texts(NamedTuple):
    names: list[str]
    title: str
    description: str
    parameters: str


def texts_of(document: Document) -> Texts:
    entry = verbatim(document.public)
    details = _texts_in(entry["inputSchema"]) + [str(value) for _, value in further_fields(entry)]
    names = [entry["name"], *document.aliases]
    return Texts(names, title_of(entry), entry.get("description") or "", " ".join(details))


def summary_of(document: Document) -> str:
    """Returns the text that a model embeds. Parameters are left out, because they would blur its meaning."""
    entry = verbatim(document.public)
    name = " ".join(part for syllables, letters in runs(entry["name"]) for part in parts_of(syllables or letters))
    text = ": ".join(filter(None, [name.lower(), title_of(entry), entry.get("description")]))
    return text[:_MAX_SUMMARY_LENGTH] or entry["name"]


def name_apart(summary: str) -> str | None:
    """Returns the words of the tool's name if the rest of the summary is in Hangul, kana or Han, and else None."""
    name, _, rest = summary.partition(": ")
    return name if any(syllables for syllables, _ in runs(rest)) else None


def _texts_in(schema: dict[str, Any]) -> list[str]:
    """Returns the names, titles, descriptions and values at any depth.

    A `$ref` is not followed, since it can only lead to a place that is read anyway.
    """
    texts: list[str] = []
    nodes: list[Any] = [schema]
    for node in nodes:
        if type(node) is not dict:
            continue
        for keyword, value in node.items():
            if (kind := type(value)) is str:
                if keyword in ("description", "title", "const"):
                    texts.append(value)
            elif keyword in _NO_SCHEMAS:
                continue
            elif kind is list and keyword == "enum":
                texts += [str(each) for each in value if type(each) in (str, int)]
            elif kind is list:
                nodes += value
            elif kind is dict and keyword == "properties":
                texts += value
                nodes += value.values()
            elif kind is dict:
                nodes += value.values() if keyword in _BY_NAME else [value]
    return texts
