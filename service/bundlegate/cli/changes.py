"""The changes between two sources, each at its place in what a team has written."""

from collections.abc import Iterator

from bundlegate import jsontext
from bundlegate.check.positions import file_of, split_pointer
from bundlegate.cli.admitted import Admitted, admitted
from bundlegate.cli.inputs import Input
from bundlegate.cli.options import Settings
from bundlegate.diff.change import Change
from bundlegate.diff.manifests import manifest_changes


def changes_between(old: Input, new: Input, settings: Settings) -> Iterator[Change]:
    before, after = admitted(old, settings), admitted(new, settings)
    for change in manifest_changes(_published(before), _published(after)):
        # Only a manifest states its id.
        if change.rule != "bundle-id-changed" or not (before.foreign or after.foreign):
            yield _at_origin(change, before if change.rule in ("tool-removed", "alias-removed") else after)


def _published(source: Admitted) -> bytes:
    """A manifest's text has the tools that --include and --exclude leave out too."""
    bundle = source.bundle
    if source.foreign or not bundle.not_included:
        return bundle.text
    manifest = jsontext.verbatim(bundle.text)
    for tool in manifest["tools"]:
        tool["_meta"]["enabled"] = tool["_meta"].get("enabled") is not False and tool["name"] in bundle.claims
    return jsontext.encode(manifest)


def _at_origin(change: Change, source: Admitted) -> Change:
    if not (source.foreign and (origin := source.foreign.origins.get(change.tool or ""))):
        return change
    pointer = origin.of(change.pointer, source.foreign.follow)
    position = source.positions.of(pointer)
    place = {"file": file_of(pointer, source.name), "line": position.line} if position else {}
    return change.model_copy(update={"pointer": split_pointer(pointer)[1], **place})
