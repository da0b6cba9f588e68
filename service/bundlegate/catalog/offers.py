"""The prompts, resources and templates of all bundles, and which bundle a URI leads to."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from bundlegate.catalog.listings import Audience, Listings, Run, runs_of
from bundlegate.catalog.policy import PlacedBundle, PlacedTool
from bundlegate.findings import Finding, finding
from bundlegate.jsontext import shown

_EXPRESSION = re.compile(r"\{[^{}]*\}")
_MAX_URI_LENGTH = 8000
_MAX_TOLD = 200


def pattern_of(template: str) -> str:
    """Any text fits an expression: the server judges the rest, and `fnmatch` takes time in proportion."""
    return "*".join(re.sub(r"[*?\[]", r"[\g<0>]", piece) for piece in _EXPRESSION.split(template))


class Offers:
    def __init__(self, bundles: Iterable[PlacedBundle], previous: "Offers | None" = None) -> None:
        """A URI that several bundles have stays with the one that is serving it, or goes to the first."""
        self.bundles = tuple(bundles)
        self._servers = {each.id: each.bundle.server for each in self.bundles if each.bundle.server}
        self.abilities = frozenset[str]().union(*(server.abilities for server in self._servers.values()))
        self._found: dict[tuple[str, str], PlacedTool] = {}
        everything = [(_key(offer), offer) for bundle in self.bundles for offer in bundle.offers]
        for key, offer in everything:
            held = previous and previous._found.get(key)
            if key not in self._found or (held and held.tool.bundle_id == offer.tool.bundle_id):
                self._found[key] = offer
        self.clashes: dict[str, list[Finding]] = {}
        """By the id of the bundle that has lost a URI."""
        for key, offer in everything:
            if (holder := self._found[key]) is not offer:
                told = self.clashes.setdefault(offer.tool.bundle_id, [])
                if len(told) < _MAX_TOLD:
                    told.append(_clash(offer, holder))
        served = [offer for key, offer in everything if self._found[key] is offer]
        self.listings = {kind: Listings(_runs(served, kind)) for kind in ("prompt", "resource", "template")}
        patterns = [key[1] for key in self._found if key[0] == "template"]
        self._patterns = sorted(patterns, key=lambda pattern: pattern.count("*") - len(pattern))

    def prompt(self, path: str, name: str) -> PlacedTool | None:
        return _on(path, self._found.get(("prompt", name)))

    def resource(self, path: str, uri: str) -> PlacedTool | None:
        """The resource that is listed with this URI, or else the template that says most about it."""
        found = self._found.get(("resource", uri))
        if found is None and len(uri) <= _MAX_URI_LENGTH:
            pattern = next((each for each in self._patterns if fnmatch.fnmatchcase(uri, each)), "")
            found = self._found.get(("template", pattern))
        return None if found and uri in self._servers[found.tool.bundle_id].withheld else _on(path, found)

    def template(self, path: str, template: str) -> PlacedTool | None:
        found = self._found.get(("template", pattern_of(template)))
        return _on(path, found) if found else self.resource(path, template)

    def can(self, bundle_id: str, ability: str) -> bool:
        return ability in self._servers[bundle_id].abilities

    def capabilities(self) -> dict[str, Any]:
        abilities = self.abilities
        declared: dict[str, Any] = {key: {} for key in ("completions", "logging") if key in abilities}
        declared |= {key: {"listChanged": True} for key in ("prompts", "resources") if key in abilities}
        if "subscribe" in abilities:
            declared["resources"]["subscribe"] = True
        return declared

    def instructions(self, audience: Audience) -> str:
        texts = (self._servers[each.id].instructions for each in self.bundles if is_in_sight(each, audience))
        return "\n\n".join(dict.fromkeys(filter(None, texts)))


def is_in_sight(bundle: PlacedBundle, audience: Audience) -> bool:
    """Whether the audience may use anything of the bundle."""
    return any(
        not placement.is_closed and audience.path in placement.paths and placement.scopes <= audience.scopes
        for placement in bundle.placements
    )


def _key(offer: PlacedTool) -> tuple[str, str]:
    tool = offer.tool
    return tool.kind, pattern_of(tool.uri) if tool.kind == "template" else tool.uri or tool.name


def _on(path: str, found: PlacedTool | None) -> PlacedTool | None:
    return found if found and path in found.placement.paths else None


def _runs(offers: list[PlacedTool], kind: str) -> Iterator[Run]:
    listed = (each for each in offers if each.tool.kind == kind and each.tool.listed and not each.placement.is_closed)
    for (scopes, paths), group in groupby(listed, lambda each: (each.placement.scopes, each.placement.paths)):
        yield from runs_of([each.tool.public for each in group], scopes, paths, None)


def _clash(offer: PlacedTool, holder: PlacedTool) -> Finding:
    tool = offer.tool
    message = (
        f"The {tool.kind} {shown(tool.uri)} is not served from here, because the bundle "
        f"{shown(holder.tool.bundle_id)} has the same URI. Exclude it from one of the two."
    )
    return finding("uri-taken", "", tool.name, message, "warning")
