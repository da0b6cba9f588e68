"""The settings whose absence gives callers more, and the ways in which a file loses one by accident."""

import codecs
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from bundlegate.core.jsontext import Path, dotted

# Each part of these restricts too: a pattern, a rule, a header, or a flag of a program such as --read-only.
_IN_EVERY_PART = {
    *("access", "rateLimits", "rules", "exclude", "identityHeaders", "overrides"),
    *("tls", "headers", "env", "command", "<<"),
}
# A part of one of these is a grant, as a token is, but to lose the whole of it lifts a restriction.
_AS_A_WHOLE = {
    *("auth", "token", "scopeClaims", "allowedHosts", "include", "readOnly", "pinnedFile", "namePrefix", "proxy"),
    *("baseEndpoint", "ignoreManifestEndpoints", "assertFormats", "outputSchemas"),
    *("fixedArguments", "annotations", "readOnlyHint", "caFile"),
}
_END_OF_DOCUMENT = re.compile(r"^\.\.\.\s*(#.*)?$", re.MULTILINE)


def guards_without_value(text: bytes) -> Iterator[str]:
    """A sentence for each. Other keys without a value count as absent. The text must be valid YAML."""
    for path, node in _nulls(_root(text), ()):
        key, parent = path[-1], path[-2] if len(path) > 1 else None
        if parent == "fixedArguments":
            if not node.value:
                yield f"{dotted(path)} has no value. Give it one, or write null if that is meant."
        elif "fixedArguments" in path[:-1] or parent in ("headers", "env", "identityHeaders", "impliedScopes"):
            continue  # the keys in these are the operator's own words
        elif key != "access" and (key in _IN_EVERY_PART or key in _AS_A_WHOLE or parent == "overrides"):
            yield f"{dotted(path)} has no value, and so would restrict nothing. Give it one, or remove the key."


def guard_cut_off(before: bytes, text: bytes) -> str | None:
    """The first restricting setting that `before` has beyond the place where `text` ends.

    A writer that dies halfway leaves such a text, and it is often valid. Both texts must be valid configurations.
    """
    words = text.decode("utf-16" if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    if _END_OF_DOCUMENT.search(words):
        return None
    lost = _beyond_the_end(_root(before), _root(text), (), ends_mid_line=not words.endswith("\n"))
    return next(map(dotted, lost), None)


def _beyond_the_end(old: Node, new: Node, path: Path, *, ends_mid_line: bool) -> Iterator[Path]:
    """Follows the last member of each collection of `new`, since only those can be incomplete."""
    if isinstance(old, ScalarNode) and isinstance(new, ScalarNode):
        # Any shortened value counts: it may be a token, a URL or a window of a rate limit.
        if ends_mid_line and not new.style and old.value != new.value and old.value.startswith(new.value):
            yield path
        return
    is_block = isinstance(new, MappingNode | SequenceNode) and not new.flow_style  # a bracket would have to be closed
    if not is_block or type(old) is not type(new):
        return
    olds, news = _members(old), _members(new)
    last, last_node = list(news.items())[-1]
    if isinstance(new, SequenceNode):
        last = next((at for at, node in olds.items() if _is_same_item(node, last_node)), last)
        kept = [at for at, node in olds.items() if any(_is_same_item(node, each) for each in news.values())]
    else:
        kept = [key for key in olds if key in news]
    if last in olds:
        yield from _beyond_the_end(olds[last], last_node, (*path, last), ends_mid_line=ends_mid_line)
    for key in reversed(olds):
        if key in kept or key == last:
            break
        if key in _AS_A_WHOLE or not _IN_EVERY_PART.isdisjoint((*path, key)):
            yield (*path, key)


def _is_same_item(old: Node, new: Node) -> bool:
    """A bundle is known by its id and a view by its path. Any other item is the same, or the start of it."""
    if isinstance(old, MappingNode) and isinstance(new, MappingNode):
        olds, news = _members(old), _members(new)
        if key := next((key for key in ("id", "path") if key in olds and key in news), None):
            return bool(olds[key].value == news[key].value)
    return _words(old)[: len(words := _words(new))] == words


def _words(node: Node) -> list[str | int]:
    if isinstance(node, ScalarNode):
        return [node.value]
    return [word for key, member in _members(node).items() for word in (key, *_words(member))]


def _nulls(node: Node, path: Path) -> Iterator[tuple[Path, Node]]:
    if not isinstance(node, ScalarNode):
        for key, member in _members(node).items():
            yield from _nulls(member, (*path, key))
    elif path and _is_null(node):
        yield path, node


def _is_null(node: Node) -> bool:
    return str(node.tag).endswith(":null")


def _members(node: Node) -> dict[str | int, Node]:
    if isinstance(node, SequenceNode):
        return dict(enumerate(node.value))
    return {str(key.value): member for key, member in node.value}


def _root(text: bytes) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return next(node for node in YAML(typ="safe", pure=True).compose_all(text) if not _is_null(node))
