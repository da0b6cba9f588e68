"""Finding things: by keyword, by meaning, and among labels and wiki pages."""

from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.errors import invalid
from bundlegate_gitlab.results import Json, cursor_at, numbered, offset_of, page_info, pick
from bundlegate_gitlab.targets import plain_id
from bundlegate_gitlab_contract import search as models

_ITEM = "id iid project_id group_id title state type confidential author=author.username labels updated_at web_url"
_BLOB = "project_id group_id path ref startline data"
_FIELDS = {
    "blobs": _BLOB,
    "wiki_blobs": _BLOB,
    "issues": _ITEM,
    "work_items": _ITEM,
    "merge_requests": f"{_ITEM} draft source_branch target_branch",
    "commits": "id project_id title author_name committed_date web_url",
    "milestones": "id iid project_id group_id title state start_date due_date web_url",
    "notes": "id project_id noteable_type noteable_iid commit_id author=author.username created_at body",
    "projects": "id name path_with_namespace description default_branch last_activity_at web_url",
    "snippet_titles": "id project_id title file_name author=author.username web_url",
    "users": "id username name state web_url",
}
# A match in a minified file is one line, of any length.
_MAX_EXCERPT = 2000
_MAX_LABEL_PAGES = 5
_WIKI_PAGE_SIZE = 20


async def search(gitlab: GitLab, args: models.Search) -> Json:
    is_item = args.scope in ("issues", "work_items")
    has_state = is_item or args.scope == "merge_requests"
    # GitLab ignores a direction that comes without an attribute.
    order_by = args.order_by or ("created_at" if args.sort == "asc" else None)
    page = await gitlab.page(
        f"{_level(args.project_id, args.group_id)}/search",
        scope=args.scope,
        search=args.search,
        state=args.state if has_state else None,
        fields=args.fields if has_state else None,
        # Sending the default, false, would hide confidential items.
        confidential=args.confidential if is_item and "confidential" in args.model_fields_set else None,
        order_by=order_by,
        sort=args.sort if order_by else None,
        page=args.page,
        per_page=args.per_page,
    )
    return numbered("results", [_shortened(pick(item, _FIELDS[args.scope])) for item in page.items], page)


async def search_labels(gitlab: GitLab, args: models.SearchLabels) -> Json:
    path = route("/projects/{}/labels" if args.is_project else "/groups/{}/labels", plain_id(args.full_path))
    descendants = None if args.is_project else True
    labels: list[Json] = []
    for number in range(1, _MAX_LABEL_PAGES + 1):
        page = await gitlab.page(
            path, search=args.search, include_descendant_groups=descendants, page=number, per_page=100
        )
        labels += [pick(label, "id title=name description color") for label in page.items]
        if page.next_page is None:
            break
    return {"labels": labels, "truncated": page.next_page is not None}


async def list_wiki_pages(gitlab: GitLab, args: models.ListWikiPages) -> Json:
    start = offset_of(args.after)
    end = start + (args.first or _WIKI_PAGE_SIZE)
    # GitLab does not paginate this list.
    pages = await gitlab.get(f"{_level(args.project_id, args.group_id)}/wikis")
    rows = [pick(page, "title slug format") for page in pages[start:end]]
    return {"wiki_pages": rows, "page_info": page_info(cursor_at(end) if end < len(pages) else None)}


async def semantic_search(gitlab: GitLab, args: models.SemanticSearch) -> Json:
    if (directory := args.directory_path) and (directory.startswith("/") or ".." in directory.split("/")):
        raise invalid("directory_path must be relative to the repository's root, with no leading / and no .. part.")
    path = route("/projects/{}/search/semantic", plain_id(args.project_id))
    try:
        found = await gitlab.get(path, q=args.q, directory_path=directory, knn=args.knn, limit=args.limit)
    except ToolError as error:
        if error.status not in (404, 422):
            raise
        needs = "Semantic search needs GitLab 18.11, Duo and an indexed project; search with scope blobs does not."
        raise ToolError(error.status, f"{needs} {error}") from None
    files = [pick(file, "path file_url score snippet_ranges") for file in found["results"] or ()]
    return pick(found, "confidence") | {"results": files}


def _level(project_id: str | None, group_id: str | None) -> str:
    if project_id:
        return route("/projects/{}", plain_id(project_id))
    return route("/groups/{}", plain_id(group_id)) if group_id else ""


def _shortened(row: Json) -> Json:
    for name in ("data", "body", "description"):
        if len(row.get(name) or "") > _MAX_EXCERPT:
            row |= {name: row[name][:_MAX_EXCERPT], "truncated": True}
    return row
