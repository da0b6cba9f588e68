"""A repository's branches, tags, releases and files."""

import io
from fnmatch import fnmatchcase

from bundlegate.core.jsontext import shown
from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.errors import MissingFeature, invalid, not_found
from bundlegate_gitlab.ref_urls import Place, place_of
from bundlegate_gitlab.results import Json, cursor_at, numbered, page_info, pick, window, with_camel_page_info
from bundlegate_gitlab.targets import plain_id, project_of, project_path
from bundlegate_gitlab_contract import repository as models

_BLOB = """query($path: ID!, $ref: String!, $refType: RefType, $file: String!) { project(fullPath: $path) {
  repository { blobs(ref: $ref, refType: $refType, paths: [$file]) {
    nodes { path rawSize rawTextBlob storedExternally }
  } }
  %s
} }"""
_BLOB_ON_CE = _BLOB % ""
_BLOB_ON_EE = _BLOB % "duoContextExclusionSettings { exclusionRules }"
# GitLab loads no more of a blob than this for display.
_MAX_BLOB_BYTES = 10 << 20
_ASSET_LINKS = 5


async def add_branch(gitlab: GitLab, args: models.AddBranch) -> Json:
    path = route("/projects/{}/repository/branches", await project_of(gitlab, args.url, args.project_id))
    return _branch(await gitlab.write("POST", path, {"branch": args.branch, "ref": args.ref}))


async def list_branches(gitlab: GitLab, args: models.ListBranches) -> Json:
    path = route("/projects/{}/repository/branches", plain_id(args.id))
    page = await gitlab.page(path, search=args.search, page=args.page, per_page=args.per_page)
    return numbered("branches", [_branch(each) for each in page.items], page)


async def list_tags(gitlab: GitLab, args: models.ListTags) -> Json:
    path = route("/projects/{}/repository/tags", await project_of(gitlab, args.url, args.project_id))
    tags, info = await window(gitlab, path, args.first, args.after, search=args.search, order_by="updated", sort="desc")
    return {"tags": [{"name": tag["name"], "commit": _tip(tag)} for tag in tags], "metadata": info}


async def list_releases(gitlab: GitLab, args: models.ListReleases) -> Json:
    path = route("/projects/{}/releases", await project_of(gitlab, args.url, args.project_id))
    # GitLab has no filter for the state, but it sorts the upcoming releases first.
    upcoming = 0 if args.state == "all" else await _count_upcoming(gitlab, path)
    start = (args.page - 1) * args.per_page + (upcoming if args.state == "released" else 0)
    releases, info = await window(gitlab, path, args.per_page, cursor_at(start))
    more = info["has_next_page"]
    if args.state == "upcoming":
        releases, more = releases[: max(upcoming - start, 0)], upcoming > start + args.per_page
    metadata = {"page": args.page, "per_page": args.per_page, "has_more": more}
    return {"releases": [_release(each) for each in releases], "metadata": metadata}


async def list_repository_tree(gitlab: GitLab, args: models.ListRepositoryTree) -> Json:
    project = await project_of(gitlab, args.url, args.project_id)
    place = await place_of(gitlab, project, args.url, Place(args.ref, args.path), "tree")
    page = await gitlab.page(
        route("/projects/{}/repository/tree", project),
        ref=place.ref,
        path=place.path,
        recursive=args.recursive,
        pagination="keyset",
        per_page=100,
        page_token=args.after,
    )
    entries = [pick(each, "path type mode") for each in page.items]
    return with_camel_page_info({"entries": entries, "page_info": page_info(page.next_token)})


async def get_repository_file(gitlab: GitLab, args: models.GetRepositoryFile) -> Json:
    project = await project_of(gitlab, args.url, args.project_id)
    place = await place_of(gitlab, project, args.url, Place(args.ref, args.file_path), "blob", "raw", "blame")
    text, size = await _text_of(gitlab, project, place)
    # splitlines would also break at a form feed or U+2028, which Git does not count as line ends.
    lines = io.StringIO(text, newline="\n").readlines()
    if args.offset and args.offset >= len(lines):
        raise invalid(f"offset is past the end: the file has {len(lines)} lines, and the first is 0.")
    part = lines[args.offset : args.offset + args.limit]
    metadata = {"total_lines": len(lines), "returned_lines": len(part), "truncated": len(part) < len(lines)}
    result = {"path": place.path, "ref": place.ref, "content": "".join(part)}
    advice = {}
    if (end := args.offset + len(part)) < len(lines):
        advice["system_instruction"] = f"The file continues. Call again with offset {end} for the next lines."
    return {**result, "metadata": {**metadata, "size_bytes": size}, **advice}


async def _text_of(gitlab: GitLab, project: str, place: Place) -> tuple[str, int]:
    if not (place.ref and place.path):
        raise invalid("Give a url that ends in /-/blob/<ref>/<path>, or both file_path and ref.")
    ref_type = place.ref_type and place.ref_type.upper()
    variables = {"path": await project_path(gitlab, project), "ref": place.ref, "refType": ref_type, "file": place.path}
    try:
        found = (await gitlab.query(_BLOB_ON_EE, **variables))["project"]
    except MissingFeature:
        found = (await gitlab.query(_BLOB_ON_CE, **variables))["project"]
    if not (found and found["repository"]):
        raise not_found("The project or its repository")
    name = shown(place.path)
    if not (blobs := [blob for blob in (found["repository"]["blobs"] or {}).get("nodes") or () if blob]):
        if await gitlab.find(route("/projects/{}/repository/commits/{}", project, place.ref), stats=False) is None:
            raise not_found(f"The ref {shown(place.ref)}")
        raise ToolError(404, f"There is no file {name} at {shown(place.ref)}. list_repository_tree shows the paths.")
    blob = blobs[0]
    rules = (found.get("duoContextExclusionSettings") or {}).get("exclusionRules") or []
    # GitLab's own spelling of the path, so that a//b does not slip past a rule for a/b.
    if _excluded(blob["path"], rules) or _excluded(place.path, rules):
        raise ToolError(403, f"The project excludes {name} from GitLab Duo's context, so agents may not read it.")
    if blob["storedExternally"]:
        raise ToolError(422, f"{name} is stored in Git LFS. This tool returns only text that is in the repository.")
    text, size = blob["rawTextBlob"], int(blob["rawSize"] or 0)
    if text is None:
        raise ToolError(422, f"{name} is a binary file. This tool returns only text.")
    if size > _MAX_BLOB_BYTES and len(text.encode()) < size:
        raise ToolError(413, f"{name} has {size} bytes, and GitLab does not return all of a file above 10 MiB.")
    return text, size


def _excluded(path: str, rules: list[str]) -> bool:
    """As in GitLab, * also matches a slash, the last matching rule decides, and one with ! allows."""
    for rule in reversed(rules):
        pattern = rule.removeprefix("!")
        # In GitLab no wildcard matches a leading dot. Here that holds only for allowing, to err towards refusal.
        if pattern != rule and path.startswith(".") and not pattern.startswith("."):
            continue
        if fnmatchcase(path, pattern.replace("[^", "[!")):
            return pattern == rule
    return False


async def _count_upcoming(gitlab: GitLab, path: str) -> int:
    count = 0
    number: int | None = 1
    while number:
        page = await gitlab.page(path, page=number)
        upcoming = sum(bool(each.get("upcoming_release")) for each in page.items)
        count += upcoming
        number = page.next_page if upcoming == len(page.items) else None
    return count


def _release(release: Json) -> Json:
    # GitLab's own count includes the source archives.
    links = (release.get("assets") or {}).get("links") or []
    assets = {"count": len(links), "links": [pick(link, "name url") for link in links[:_ASSET_LINKS]]}
    return pick(release, "tag_name name released_at upcoming=upcoming_release") | {"assets": assets}


def _branch(branch: Json) -> Json:
    return pick(branch, "name default protected merged web_url") | {"commit": _tip(branch)}


def _tip(ref: Json) -> Json | None:
    return pick(ref["commit"], "sha=id title") if ref.get("commit") else None
