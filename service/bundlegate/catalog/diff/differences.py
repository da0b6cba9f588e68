"""Cuts two manifests down to the parts in which they differ, so that a comparison reads nothing else."""

from collections.abc import Container
from typing import NamedTuple

import msgspec

from bundlegate.core.jsontext import without_bom

Names = Container[str | None] | None
"""The names of the tools that a bundle's `include` and `exclude` publish. None stands for all tools."""
_ABSENT = msgspec.Raw(b"[]")


class Excerpt(NamedTuple):
    """What one manifest has that the other lacks, still as text."""

    bundle_id: str
    endpoint: str | None
    tools: dict[int, bytes]
    """The key is the tool's position in the manifest."""
    lists: dict[str, bytes]
    """The lists of prompts, resources and templates, by their keys in the manifest."""


class _Manifest(msgspec.Struct, rename="camel"):
    bundle_id: str
    tools: list[msgspec.Raw]
    endpoint: str | None = None
    prompts: msgspec.Raw = _ABSENT
    resources: msgspec.Raw = _ABSENT
    resource_templates: msgspec.Raw = _ABSENT

    def lists(self) -> dict[str, msgspec.Raw]:
        return {"prompts": self.prompts, "resources": self.resources, "resourceTemplates": self.resource_templates}


class _Named(msgspec.Struct):
    name: str | None = None


def differences(old: bytes, new: bytes, names: tuple[Names, Names] = (None, None)) -> tuple[Excerpt, Excerpt]:
    """A tool that both manifests have byte for byte cannot affect any other tool, because names are unique."""
    before, after = (msgspec.json.decode(without_bom(text), type=_Manifest) for text in (old, new))
    old_tools, new_tools = ([bytes(raw) for raw in manifest.tools] for manifest in (before, after))
    in_both = set(old_tools).intersection(new_tools)
    changed_lists = [key for key, text in before.lists().items() if text != after.lists()[key]]

    def excerpt(manifest: _Manifest, texts: list[bytes], published: Names) -> Excerpt:
        tools = {
            index: text
            for index, text in enumerate(texts)
            if text not in in_both and (published is None or msgspec.json.decode(text, type=_Named).name in published)
        }
        lists = {key: bytes(manifest.lists()[key]) for key in changed_lists}
        return Excerpt(manifest.bundle_id, manifest.endpoint, tools, lists)

    return excerpt(before, old_tools, names[0]), excerpt(after, new_tools, names[1])
