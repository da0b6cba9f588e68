"""Reading merge requests and their parts."""

from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.errors import MissingFeature, not_found
from bundlegate_gitlab.results import Json, connection, numbered, pick, plain, two_way_paging
from bundlegate_gitlab.subjects.merge_request_lookup import MergeRequest, merge_request_of, own_username
from bundlegate_gitlab.subjects.merge_request_saving import save_merge_request as save_merge_request
from bundlegate_gitlab.targets import full_path, global_id, kind_of, namespace_of, number_of, plain_id
from bundlegate_gitlab_contract import merge_requests as models

_FULL_PAGE = 100
_ROW = """iid title state draft webUrl sourceBranch targetBranch createdAt updatedAt
  author { username } project { fullPath }"""
_HAS_CONFLICTS = "state conflicts mergeStatusEnum"
_UNCHECKED = ("UNCHECKED", "CHECKING", "CANNOT_BE_MERGED_RECHECK")
_DETAILS = f"""{_ROW} {_HAS_CONFLICTS} description diffHeadSha detailedMergeStatus mergeError mergedAt mergeCommitSha
  squash autoMergeEnabled autoMergeStrategy milestone {{ title }} headPipeline {{ id status }}
  labels {{ nodes {{ title }} }} assignees {{ nodes {{ username }} }} reviewers {{ nodes {{ username }} }}
  approvedBy {{ nodes {{ username }} }}"""
_DIFF_STATS = "diffStatsSummary { additions deletions fileCount } diffStats { path additions deletions }"
_CONFLICTS = "conflictStatus conflictFiles { ourPath theirPath content }"
_NOTES = """notes(first: $first, after: $after, last: $last, before: $before) {
  pageInfo { hasNextPage endCursor hasPreviousPage startCursor }
  nodes {
    id body system internal resolvable resolved createdAt author { username } discussion { id }
    position { oldPath newPath oldLine newLine }
  }
}"""
_LIST = """query($path: ID!, $state: MergeRequestState, $author: String, $assignee: String, $reviewer: String,
  $milestone: String, $labels: [String], $search: String, $first: Int, $after: String) {
  owner: %s(fullPath: $path) {
    mergeRequests(%s state: $state, authorUsername: $author, assigneeUsername: $assignee, reviewerUsername: $reviewer,
      milestoneTitle: $milestone, labelName: $labels, search: $search, first: $first, after: $after) {
      pageInfo { hasNextPage endCursor } nodes { %s }
    }
  }
}"""
_LISTS = {
    "projects": _LIST % ("project", "", _ROW),
    "groups": _LIST % ("group", "includeSubgroups: true, includeArchived: false,", _ROW),
}
_SCOPE_ROLES = {"created_by_me": "author", "assigned_to_me": "assignee", "review_requested": "reviewer"}
_NO_CONFLICT_FILES = {
    "NO_CONFLICTS": "The merge request has no conflicts.",
    "UNCHECKED": "GitLab has not yet checked whether the merge request can be merged, and was asked to. "
    "Try again shortly. It checks only for a user with the Developer role or a higher one.",
    "BRANCH_MISSING": "The merge request's source branch, target branch or diff refs are missing.",
    "NO_PUSH_ACCESS": "Reading conflicts needs permission to push to the source branch, which the token's user lacks.",
}


async def get_merge_request(gitlab: GitLab, args: models.GetMergeRequest) -> Json:
    target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
    details = _details(await _with_check(gitlab, target, _DETAILS))
    match args.include:
        case ["diffs"]:
            details |= plain(await target.read(gitlab, _DIFF_STATS))
        case ["commits"]:
            details |= await _commits(gitlab, target.route("commits"), 1, _FULL_PAGE)
            # At get_merge_request_commits' default size, next_page would repeat commits.
            details["pagination"]["per_page"] = _FULL_PAGE
        case ["notes"]:
            details |= await _notes(gitlab, target, two_way_paging(args.notes_first, args.notes_after))
        case ["pipelines"]:
            details |= await _pipelines(gitlab, target.route("pipelines"))
        case ["discussions"]:
            details |= await _discussions(gitlab, target)
        case ["conflicts"]:
            details |= await _conflicts(gitlab, target, details["conflicts"])
    return details


async def list_merge_requests(gitlab: GitLab, args: models.ListMergeRequests) -> Json:
    namespace = await namespace_of(gitlab, args.url, args.project_id, args.group_id)
    kind, path = await kind_of(gitlab, namespace), await full_path(gitlab, namespace)
    named = given(author=args.author_username, assignee=args.assignee_username, reviewer=args.reviewer_username)
    people = {role: name.removeprefix("@") for role, name in named.items()}
    if args.scope and _SCOPE_ROLES[args.scope] not in people:
        people[_SCOPE_ROLES[args.scope]] = await own_username(gitlab)
    labels = [label.strip() for label in (args.labels or "").split(",") if label.strip()]
    filters = args.model_dump(include={"state", "milestone", "search", "first", "after"})
    owner = (await gitlab.query(_LISTS[kind], path=path, labels=labels or None, **people, **filters))["owner"]
    if (found := (owner or {}).get("mergeRequests")) is None:
        raise not_found(f"The {kind.removesuffix('s')} {path}")
    page = connection("merge_requests", found)
    return page | {"merge_requests": [_row(node) for node in page["merge_requests"]]}


async def get_merge_request_commits(gitlab: GitLab, args: models.GetMergeRequestCommits) -> Json:
    return await _commits(gitlab, _route(args.id, args.merge_request_iid, "commits"), args.page, args.per_page)


async def get_merge_request_diffs(gitlab: GitLab, args: models.GetMergeRequestDiffs) -> Json:
    page = await gitlab.page(_route(args.id, args.merge_request_iid, "diffs"), page=args.page, per_page=args.per_page)
    result = numbered("diffs", [_diff(file) for file in page.items], page)
    if page.next_page is None:
        # The list just ends at GitLab's diff limits. Only the merge request's own count, such as "1000+", tells.
        whole = await gitlab.get(MergeRequest(plain_id(args.id), str(args.merge_request_iid)).route())
        result["truncated"] = (whole.get("changes_count") or "").endswith("+")
    return result


async def get_merge_request_pipelines(gitlab: GitLab, args: models.GetMergeRequestPipelines) -> Json:
    return await _pipelines(gitlab, _route(args.id, args.merge_request_iid, "pipelines"))


async def get_merge_request_conflicts(gitlab: GitLab, args: models.GetMergeRequestConflicts) -> str:
    target = await merge_request_of(gitlab, None, args.project_id, args.merge_request_iid)
    found = await _conflicts(gitlab, target, (await _with_check(gitlab, target, _HAS_CONFLICTS))["conflicts"])
    if not found["conflict_files"]:
        unknown = "GitLab gave no conflicting files. Fetch both branches and merge them locally to see any."
        raise ToolError(409, _NO_CONFLICT_FILES.get(found["conflict_status"], unknown))
    return "\n\n".join(map(_conflict_text, found["conflict_files"]))


async def get_merge_request_notes(gitlab: GitLab, args: models.GetMergeRequestNotes) -> Json:
    target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
    return await _notes(gitlab, target, two_way_paging(args.first, args.after, args.last, args.before))


def _route(project: str, iid: int, tail: str) -> str:
    return route("/projects/{}/merge_requests/{}/{}", plain_id(project), iid, tail)


def _row(node: Json) -> Json:
    return node | pick(node, "author=author.username project=project.full_path") | {"iid": int(node["iid"])}


def _details(found: Json) -> Json:
    details = _row(plain(found))
    names = {"labels": "title", "assignees": "username", "reviewers": "username", "approved_by": "username"}
    details |= {key: [each[name] for each in details[key] or ()] for key, name in names.items()}
    if pipeline := details["head_pipeline"]:
        # As the pipeline tools take and give them.
        details["head_pipeline"] = {"id": number_of(pipeline["id"]), "status": pipeline["status"].lower()}
    return details | pick(details, "milestone=milestone.title")


def _diff(file: Json) -> Json:
    flags = ("new_file", "renamed_file", "deleted_file", "generated_file", "collapsed", "too_large")
    modes = pick(file, "a_mode b_mode") if file.get("a_mode") != file.get("b_mode") else {}
    return pick(file, "old_path new_path diff") | {flag: True for flag in flags if file.get(flag)} | modes


async def _commits(gitlab: GitLab, path: str, number: int | None, size: int | None) -> Json:
    page = await gitlab.page(path, page=number, per_page=size)
    fields = "sha=id title message author_name authored_date web_url"
    return numbered("commits", [pick(commit, fields) for commit in page.items], page)


async def _pipelines(gitlab: GitLab, path: str) -> Json:
    page = await gitlab.page(path, per_page=_FULL_PAGE)
    pipelines = [pick(each, "id project_id status ref sha source created_at web_url") for each in page.items]
    return {"pipelines": pipelines, "has_more": page.next_page is not None}


async def _notes(gitlab: GitLab, target: MergeRequest, paging: Json) -> Json:
    declarations = "$first: Int, $after: String, $last: Int, $before: String"
    found = plain(await target.read(gitlab, _NOTES, declarations, **paging))["notes"]
    notes = [_note(note) | pick(note, "discussion_id=discussion.id") for note in found["nodes"] or ()]
    return {"notes": notes, "page_info": found["page_info"]}


async def _discussions(gitlab: GitLab, target: MergeRequest) -> Json:
    page = await gitlab.page(target.route("discussions"), per_page=_FULL_PAGE)
    threads = []
    for thread in page.items:
        notes = [_note(note) | {"id": global_id(note.get("type") or "Note", note["id"])} for note in thread["notes"]]
        states = [note["resolved"] for note in notes if "resolved" in note]
        resolved = {"resolved": all(states)} if states else {}
        threads.append({"id": global_id("Discussion", thread["id"]), **resolved, "notes": notes})
    return {"discussions": threads, "has_more": page.next_page is not None}


def _note(note: Json) -> Json:
    """From either API. Only a note that can be resolved has `resolved`."""
    compact = pick(note, "id author=author.username created_at body system internal")
    if note.get("resolvable"):
        compact["resolved"] = bool(note.get("resolved"))
    if note.get("position"):
        compact["position"] = pick(note["position"], "old_path new_path old_line new_line")
    return compact


async def _with_check(gitlab: GitLab, target: MergeRequest, fields: str) -> Json:
    """After a push, conflicts is false until GitLab has checked, and only a read by REST makes it check."""
    found = await target.read(gitlab, fields)
    if found.pop("mergeStatusEnum") in _UNCHECKED and found["state"] != "merged":
        await gitlab.get(target.route())
        found["conflicts"] = "unchecked"
    return found


async def _conflicts(gitlab: GitLab, target: MergeRequest, conflicts: bool | str) -> Json:
    try:
        found: Json = plain(await target.read(gitlab, _CONFLICTS))
    except MissingFeature:
        known = {True: "The merge request has conflicts.", False: _NO_CONFLICT_FILES["NO_CONFLICTS"]}
        state = known[conflicts] if isinstance(conflicts, bool) else _NO_CONFLICT_FILES["UNCHECKED"]
        problem = "This GitLab instance is too old to give the content of conflicts: that needs GitLab 19.4."
        raise ToolError(422, f"{problem} {state}") from None
    return found


def _conflict_text(file: Json) -> str:
    paths = " -> ".join(dict.fromkeys(path for path in (file["their_path"], file["our_path"]) if path))
    content = "(No text: the file is binary or cannot be shown.)" if file["content"] is None else file["content"]
    return f"# File: {paths}\n{content}"
