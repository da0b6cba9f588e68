"""Turns the names of types, labels and milestones into IDs. A miss is an error: GitLab would drop it in silence."""

import re
from collections.abc import AsyncIterator
from typing import Any

from bundlegate.core.jsontext import shown
from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.errors import invalid
from bundlegate_gitlab.results import Json
from bundlegate_gitlab.subjects.work_item_lookup import types_in
from bundlegate_gitlab.targets import Namespace, global_id, kind_of

# For more names than this, reading every label takes fewer requests than a search for each.
_MAX_SEARCHES = 5


async def type_id(gitlab: GitLab, scope: Namespace, name: str) -> str:
    types = await types_in(gitlab, scope.id, "id name")
    for each in types:
        if each["name"].casefold() == name.strip().casefold():
            return str(each["id"])
    known = ", ".join(each["name"] for each in types) or "none"
    raise invalid(f"{shown(scope.id)} has no work item type {shown(name)}. Its types: {known}.")


def label_ids(values: list[str] | None) -> list[str]:
    # GitLab's own results call a label a ProjectLabel or a GroupLabel.
    return [global_id("Label", re.sub(r"/(Project|Group)Label/", "/Label/", value)) for value in values or ()]


async def labels_named(gitlab: GitLab, scope: Namespace, names: list[str]) -> dict[str, list[str]]:
    """The IDs for each name. A project and a group above it can share one; the project's label comes first."""
    titles = list(dict.fromkeys(name.strip() for name in names))
    searches: list[str | None] = [*titles] if len(titles) <= _MAX_SEARCHES else [None]
    labels = {
        label["id"]: label
        for search in searches
        async for label in _all(gitlab, scope, "labels", search=search, include_ancestor_groups=True)
    }
    ordered = sorted(labels.values(), key=lambda label: not label.get("is_project_label"))
    ids = {name: [global_id("Label", each["id"]) for each in ordered if each["name"] == name.strip()] for name in names}
    if missing := [shown(name) for name, found in ids.items() if not found]:
        raise invalid(
            f"No label of {shown(scope.id)} or the groups above it is named {', '.join(missing)}. "
            "Nothing was changed. search_labels finds the exact names."
        )
    return ids


async def milestone_id(gitlab: GitLab, scope: Namespace, id_: str | None, title: str | None) -> str | None:
    if not (asked := id_ or title):
        return None
    wanted, title = (global_id("Milestone", id_), None) if id_ else (None, asked.strip())
    async for milestone in _all(gitlab, scope, "milestones", title=title, include_ancestors=True):
        if (found := global_id("Milestone", milestone["id"])) == wanted or milestone["title"] == title:
            return found
    raise invalid(f"{shown(scope.id)} and the groups above it have no milestone {shown(asked)}. Nothing was changed.")


async def _all(gitlab: GitLab, scope: Namespace, things: str, /, **query: Any) -> AsyncIterator[Json]:
    path = route("/{}/{}/{}", await kind_of(gitlab, scope), scope.id, things)
    number: int | None = 1
    while number:
        page = await gitlab.page(path, **query, page=number, per_page=100)
        for item in page.items:
            yield item
        number = page.next_page
