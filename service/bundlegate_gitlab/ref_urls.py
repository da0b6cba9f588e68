"""URLs such as /-/blob/<ref>/<path>. A ref may hold slashes, so only the repository can tell where it ends."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.errors import invalid
from bundlegate_gitlab.results import every
from bundlegate_gitlab.targets import locate

_LISTS = {"heads": "branches", "tags": "tags"}


class Place(NamedTuple):
    ref: str | None
    path: str | None
    ref_type: str | None = None
    """heads or tags, where the URL tells a branch from a tag of the same name."""


async def place_of(gitlab: GitLab, project: str, url: str | None, stated: Place, *sections: str) -> Place:
    """What a URL in one of these sections names, completed by the arguments, which must not contradict it."""
    path = (stated.path or "").removeprefix("./").strip("/")
    path = "" if path == "." else path
    rest = locate(gitlab, url).rest if url else ()
    if not url or len(rest) < 2 or rest[0] not in sections:
        return Place(stated.ref, path or None)
    whole = "/".join(rest[1:])
    ref_type = next((each for each in parse_qs(urlsplit(url).query).get("ref_type", ()) if each in _LISTS), None)
    ref = stated.ref or await _leading_ref(gitlab, project, whole, ref_type)
    in_url = whole[len(ref) + 1 :]
    if not f"{whole}/".startswith(f"{ref}/") or (path and in_url and path != in_url):
        raise invalid("url names another ref or path than the other arguments do. Give only one of them.")
    return Place(ref, in_url or path or None, ref_type)


async def _leading_ref(gitlab: GitLab, project: str, whole: str, ref_type: str | None) -> str:
    """As in GitLab's web pages, the longest branch or tag wins."""
    first, *others = whole.split("/")
    if not others or re.fullmatch(r"HEAD|[0-9a-f]{40}|[0-9a-f]{64}", first):
        return first
    refs = [first]
    for kind in [_LISTS[ref_type]] if ref_type else _LISTS.values():
        found = every(gitlab, route("/projects/{}/repository/{}", project, kind), search=f"^{first}/{others[0]}")
        refs += [each["name"] async for each in found if f"{whole}/".startswith(f"{each['name']}/")]
    return max(refs, key=len)
