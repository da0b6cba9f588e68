"""Compares the prompts, resources and templates that an MCP server has beside its tools."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from bundlegate.catalog.diff.change import Change, new_change, with_texts
from bundlegate.core.jsontext import shown

_KINDS = (
    ("prompts", "prompt", "name"),
    ("resources", "resource", "uri"),
    ("resourceTemplates", "resource", "uriTemplate"),
)
"""For each kind: its key in a manifest, the word in the names of its rules, and the field by which a caller names it.
"""
_entries = msgspec.json.Decoder(list[dict[str, Any]])


def offer_changes(
    old: dict[str, bytes], new: dict[str, bytes], is_published: Callable[[str, str], bool]
) -> Iterator[Change]:
    """Each side has its lists by their keys in a manifest. `is_published` is given such a key and a name."""
    for member, word, key in (kind for kind in _KINDS if kind[0] in old):
        before, after = (
            {
                name: each
                for name, each in _by_key(side[member], key).items()
                if is_published(member, str(each[1].get("name")))
            }
            for side in (old, new)
        )
        for name, (index, _) in before.items():
            if name not in after:
                message = f"The {word} {shown(name)} is gone."
                yield new_change(f"{word}-removed", "breaking", None, f"/{member}/{index}", message)
        for name, (index, entry) in after.items():
            pointer, subject = f"/{member}/{index}", f"The {word} {shown(name)}"
            if name not in before:
                change = new_change(f"{word}-added", "compatible", None, pointer, f"{subject} is new.")
                yield with_texts(change, None, entry)
                continue
            if problem := _break_in_arguments(before[name][1], entry):
                yield new_change("prompt-argument-changed", "breaking", None, pointer, f"{subject} {problem}.")
            was, now = _fields(before[name][1]), _fields(entry)
            for field in (field for field in was | now if was.get(field) != now.get(field)):
                change = new_change(f"{word}-changed", "compatible", None, pointer, f"{subject}: {field} changed.")
                yield with_texts(change, was.get(field), now.get(field))


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    """Maps the words that name each field in a message to its value.

    A prompt's arguments are matched by their names.
    """
    fields = {f"the field {shown(key)}": value for key, value in entry.items()}
    arguments = entry.get("arguments")
    if isinstance(arguments, list) and all(isinstance(each, dict) for each in arguments):
        by_name = {shown(str(each.get("name")), 1000): each for each in arguments}
        if len(by_name) == len(arguments):
            del fields['the field "arguments"']
            fields |= {f"the argument {name}": argument for name, argument in by_name.items()}
    return fields


def _by_key(text: bytes, key: str) -> dict[str, tuple[int, dict[str, Any]]]:
    try:
        entries = _entries.decode(text)
    # A Tool Service may have a field of its own with this name.
    except msgspec.DecodeError:
        return {}
    return {entry[key]: (index, entry) for index, entry in enumerate(entries) if isinstance(entry.get(key), str)}


def _break_in_arguments(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    before, after = _required_by_name(old), _required_by_name(new)
    problems = [f"no longer takes {shown(name)}" for name in before if name not in after]
    problems += [f"now requires {shown(name)}" for name, required in after.items() if required and not before.get(name)]
    return ", and ".join(problems) or None


def _required_by_name(prompt: dict[str, Any]) -> dict[str, bool]:
    arguments = found if isinstance(found := prompt.get("arguments"), list) else []
    return {str(each.get("name")): each.get("required") is True for each in arguments if isinstance(each, dict)}
