"""Reading history, and adding to it."""

import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from bundlegate.core.jsontext import shown
from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.dates import iso_time
from bundlegate_gitlab.errors import MissingFeature, invalid, not_found
from bundlegate_gitlab.ref_urls import Place, place_of
from bundlegate_gitlab.results import (
    Json,
    connection,
    cursor_at,
    every,
    offset_of,
    page_info,
    pick,
    window,
    with_camel_page_info,
)
from bundlegate_gitlab.subjects.commit_edits import Base, whole_file_actions
from bundlegate_gitlab.targets import locate, plain_id, project_of, project_path
from bundlegate_gitlab_contract import commits as models

_COMMITS = """query($project: ID!, $ref: String!, $path: String, $author: String, $since: Time, $until: Time,
  $order: CommitOrder, $first_parent: Boolean, $stats: Boolean!, $first: Int, $after: String) {
  project(fullPath: $project) { repository {
    commits(ref: $ref, path: $path, author: $author, committedAfter: $since, committedBefore: $until, order: $order,
      firstParent: $first_parent, first: $first, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        sha title authorName committedDate webUrl
        stats: diffStatsSummary @include(if: $stats) { additions deletions fileCount }
      }
    }
  } }
}"""
_ROW = "sha=id title author_name committed_date web_url"
_DETAILS = "sha=id title message author_name author_email authored_date committer_name committed_date parent_ids"
_MAX_WITH_STATS = 10
_MAX_FILES = 1000
_MAX_PATCH_CHARACTERS = 500_000


async def add_commit(gitlab: GitLab, args: models.AddCommit) -> Json:
    project = await project_of(gitlab, args.url, args.project_id)
    branch = await gitlab.find(route("/projects/{}/repository/branches/{}", project, args.branch))
    # GitLab refuses a starting point for a branch that exists.
    base, start = (Base(project, branch["commit"]["id"]), {}) if branch else await _start(gitlab, project, args)
    actions = await whole_file_actions(gitlab, base, args.actions)
    body = {"branch": args.branch, "commit_message": args.commit_message, "actions": actions, **start}
    commit = await gitlab.write("POST", route("/projects/{}/repository/commits", project), body)
    return pick(commit, "sha=id title web_url") | _stats(commit) | {"branch": args.branch, "branch_created": not branch}


async def _start(gitlab: GitLab, project: str, args: models.AddCommit) -> tuple[Base, Json]:
    """Where a new branch starts, and the parameters that tell GitLab so."""
    source = plain_id(args.start_project) if args.start_project else project
    start = {"start_project": source} if args.start_project else {}
    if args.start_branch:
        if not (branch := await gitlab.find(route("/projects/{}/repository/branches/{}", source, args.start_branch))):
            raise not_found(f"The project or its start_branch {shown(args.start_branch)}")
        return Base(source, branch["commit"]["id"]), start | {"start_branch": args.start_branch}
    if args.start_sha:
        # GitLab takes only a full SHA.
        commit = await gitlab.find(route("/projects/{}/repository/commits/{}", source, args.start_sha), stats=False)
        if not commit:
            raise not_found(f"The project or its start_sha {shown(args.start_sha)}")
        return Base(source, commit["id"], may_move=False), start | {"start_sha": commit["id"]}
    if start or not (await gitlab.get(route("/projects/{}", project))).get("empty_repo"):
        raise invalid(f"The branch {shown(args.branch)} does not exist. To create it, give start_branch or start_sha.")
    return Base(project, None), {}


async def get_commit(gitlab: GitLab, args: models.GetCommit) -> Json:
    project = await project_of(gitlab, args.url, args.project_id)
    commit = await gitlab.get(route("/projects/{}/repository/commits/{}", project, _revision(gitlab, args)))
    result = pick(commit, f"{_DETAILS} web_url") | _stats(commit)
    # By SHA, because a branch may move between two requests.
    path = route("/projects/{}/repository/commits/{}", project, commit["id"])
    if args.include == ["diff"]:
        result["diff"] = await _diff(gitlab, path, commit.get("stats"), patches=args.diff_detail == "full_patch")
    if args.include == ["notes"]:
        result |= await _notes(gitlab, path, args.notes_first or 20, offset_of(args.notes_after))
    return result


def _revision(gitlab: GitLab, args: models.GetCommit) -> str:
    in_url = _revision_in(gitlab, args.url) if args.url else None
    if in_url and args.commit_sha not in (None, in_url):
        raise invalid("url and commit_sha differ. Give only one of them.")
    if not (revision := in_url or args.commit_sha):
        raise invalid("url must end in /-/commit/<sha>, or come with commit_sha.")
    return revision


def _revision_in(gitlab: GitLab, url: str) -> str | None:
    match locate(gitlab, url).rest:
        case ("commit", sha, "pipelines") if re.fullmatch(r"[0-9a-f]{7,64}", sha):
            return sha
        case ("commit", *parts):
            return "/".join(parts).removesuffix(".diff").removesuffix(".patch")
        case ("merge_requests", _, "diffs"):
            # Where the Commits tab of a merge request links to.
            return next(iter(parse_qs(urlsplit(url.strip()).query).get("commit_id", ())), None)
    return None


async def _diff(gitlab: GitLab, commit_path: str, stats: Json | None, *, patches: bool) -> Json:
    files: list[Json] = []
    room, countable = _MAX_PATCH_CHARACTERS, True
    async for change in every(gitlab, f"{commit_path}/diff"):
        files.append(file := _changed_file(change))
        if patches and (patch := change.get("diff")):
            fits = len(patch) <= room
            file |= {"patch": patch} if fits else {"patch_omitted": True}
            room -= len(patch) * fits
        if len(files) == _MAX_FILES:
            # GitLab's own default limit, at which its list ends with no sign of more.
            return {"files": files, "truncated": True}
        # Git counts the lines of a text file that .gitattributes makes GitLab show as binary.
        countable &= file["additions"] is not None and not (change.get("diff") or "").startswith("Binary files")
    if stats and _lines_are_missing(files, stats):
        return {"files": files, "truncated": True if countable else "unknown"}
    return {"files": files, "file_count": len(files), "truncated": False}


def _lines_are_missing(files: list[Json], stats: Json) -> bool:
    """GitLab's list also ends, with no sign, at its limits on lines and bytes. The commit's totals have no limit."""
    added, deleted = (stats[kind] - sum(file[kind] or 0 for file in files) for kind in ("additions", "deletions"))
    # Totals that take a renamed file as deleted and added are higher by the same number on both sides.
    return bool(added != deleted if any("renamed_file" in file for file in files) else max(added, deleted) > 0)


def _changed_file(change: Json) -> Json:
    flags = [
        flag for flag in ("new_file", "deleted_file", "renamed_file", "collapsed", "too_large") if change.get(flag)
    ]
    file = {"path": change["new_path"], **dict.fromkeys(flags, True)}
    if "renamed_file" in flags:
        file["old_path"] = change["old_path"]
    patch = change.get("diff") or ""
    if not patch and {"collapsed", "too_large"}.intersection(flags):
        return file | {"additions": None, "deletions": None}
    hunks = patch.partition("@@")[2]
    return file | {"additions": hunks.count("\n+"), "deletions": hunks.count("\n-")}


async def _notes(gitlab: GitLab, commit_path: str, first: int, offset: int) -> Json:
    """GitLab pages by thread, and the caller by note."""
    notes: list[Json] = []
    end = offset + first
    fields = "id body author=author.username created_at system path=position.new_path line=position.new_line"
    async for thread in every(gitlab, f"{commit_path}/discussions"):
        notes += [pick(note, fields) | {"discussion_id": thread["id"]} for note in thread["notes"]]
        if len(notes) > end:
            break
    return {"notes": notes[offset:end], "page_info": page_info(cursor_at(end) if len(notes) > end else None)}


async def list_commits(gitlab: GitLab, args: models.ListCommits) -> Json:
    first = _MAX_WITH_STATS if args.with_stats and "first" not in args.model_fields_set else args.first
    if args.with_stats and first > _MAX_WITH_STATS:
        raise invalid(f"With with_stats, first must be at most {_MAX_WITH_STATS}.")
    filters: dict[str, Any] = {"since": iso_time(args.since, "since"), "until": iso_time(args.until, "until")}
    project = await project_of(gitlab, args.url, args.project_id)
    place = await place_of(gitlab, project, args.url, Place(args.ref_name, args.path), "commits")
    filters |= {"path": place.path, "author": args.author, "first_parent": args.first_parent}
    # REST has no date order and no file counts, and only a recent GraphQL schema has them.
    if args.with_stats or args.order == "date":
        try:
            return await _commits_by_graphql(gitlab, project, args, ref=place.ref or "HEAD", first=first, **filters)
        except MissingFeature:
            if args.order == "date":
                problem = "This GitLab instance lacks a feature that order date needs. Leave order out, or use topo."
                raise ToolError(422, problem) from None
    path = route("/projects/{}/repository/commits", project)
    filters |= {"ref_name": place.ref, "order": args.order}
    commits, info = await window(gitlab, path, first, args.after, with_stats=args.with_stats, **filters)
    # On this route a full last page still announces another.
    if info["has_next_page"]:
        following = await gitlab.get(path, **filters, page=offset_of(info["end_cursor"]) + 1, per_page=1)
        info = info if following else page_info(None)
    rows = [pick(commit, _ROW) | _stats(commit) for commit in commits]
    return with_camel_page_info({"commits": rows, "page_info": info})


async def _commits_by_graphql(gitlab: GitLab, project: str, args: models.ListCommits, **variables: Any) -> Json:
    variables |= {"order": args.order and args.order.upper(), "stats": bool(args.with_stats), "after": args.after}
    data = await gitlab.query(_COMMITS, project=await project_path(gitlab, project), **variables)
    if not (commits := ((data["project"] or {}).get("repository") or {}).get("commits")):
        raise not_found("The project or the ref")
    return with_camel_page_info(connection("commits", commits))


def _stats(commit: Json) -> Json:
    return {"stats": pick(commit["stats"], "additions deletions")} if commit.get("stats") else {}
