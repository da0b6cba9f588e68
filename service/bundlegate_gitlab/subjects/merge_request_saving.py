"""Creates and updates merge requests."""

from collections.abc import Iterator

from bundlegate.core.jsontext import shown
from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.dropped import differing, label_names, members, warnings
from bundlegate_gitlab.errors import invalid, not_found
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json, pick
from bundlegate_gitlab.targets import plain_id
from bundlegate_gitlab_contract import merge_requests as models

_NOT_SENT = {"project_id", "merge_request_iid", "assignees", "reviewers", "milestone"}
_CREATE_ONLY = {"source_branch", "target_project_id"}
_STATES = {"close": "closed", "reopen": "opened"}
_SAVED = (
    "iid project_id title state draft web_url source_branch target_branch diff_head_sha=sha labels "
    "milestone=milestone.title squash remove_source_branch=force_remove_source_branch"
)


async def save_merge_request(gitlab: GitLab, args: models.SaveMergeRequest) -> Json:
    inert(args.description or "", "description")
    project = plain_id(args.project_id)
    if args.merge_request_iid is None:
        method, path, left_out = "POST", route("/projects/{}/merge_requests", project), _NOT_SENT
    else:
        path = route("/projects/{}/merge_requests/{}", project, args.merge_request_iid)
        method, left_out = "PUT", _NOT_SENT | _CREATE_ONLY
    body = args.model_dump(exclude=left_out, exclude_none=True)
    body |= given(
        assignee_ids=await _user_ids(gitlab, args.assignees),
        reviewer_ids=await _user_ids(gitlab, args.reviewers),
        # A merge request belongs to its target project, and so must its milestone.
        milestone_id=await _milestone_id(gitlab, body.get("target_project_id", project), args.milestone),
    )
    if not body:
        raise invalid("Give at least one field to change. source_branch and target_project_id cannot be changed.")
    saved = await gitlab.write(method, path, body)
    people = {role: [user["username"] for user in saved.get(role) or ()] for role in ("assignees", "reviewers")}
    return pick(saved, _SAVED) | people | warnings(_dropped(args.model_dump(include=_CREATE_ONLY) | body, saved))


async def _user_ids(gitlab: GitLab, usernames: list[str] | None) -> list[int] | None:
    if usernames is None:
        return None
    ids = []
    for name in dict.fromkeys(name.strip().removeprefix("@").lower() for name in usernames):
        # An empty filter would list everyone, so the name is compared too.
        users = [user for user in await gitlab.get("/users", username=name) if user["username"].lower() == name]
        if not users:
            raise not_found(f"Nothing was saved. User {shown(name)}")
        ids.append(users[0]["id"])
    return ids


async def _milestone_id(gitlab: GitLab, project: str | int, title: str | None) -> int | None:
    """GitLab takes a title itself only after 18.9, and older versions ignore one."""
    if title is None:
        return None
    listed = await gitlab.get(route("/projects/{}/milestones", project), title=title, include_ancestors=True)
    if not (milestones := [milestone for milestone in listed if milestone["title"] == title]):
        raise not_found(f"Nothing was saved. Milestone {shown(title)} of the project or its groups")
    return int(min(milestones, key=lambda milestone: not milestone.get("project_id"))["id"])


def _dropped(asked: Json, saved: Json) -> Iterator[str]:
    for role in ("assignee", "reviewer"):
        if (ids := asked.get(f"{role}_ids")) is not None:
            present = [user["id"] for user in saved.get(f"{role}s") or ()]
            yield from members(f"{role}_ids", present, exactly=[id_ for id_ in ids if id_])
    yield from members(
        "labels",
        saved.get("labels") or (),
        exactly=label_names(asked["labels"]) if "labels" in asked else None,
        added=label_names(asked.get("add_labels")),
        removed=label_names(asked.get("remove_labels")),
    )
    yield from differing(
        **{
            name: (asked.get(name), saved.get(name)) for name in ("source_branch", "target_branch", "target_project_id")
        },
        milestone_id=(asked.get("milestone_id"), (saved.get("milestone") or {}).get("id", 0)),
        state=(_STATES.get(asked.get("state_event", "")), saved.get("state")),
        squash=(asked.get("squash"), bool(saved.get("squash_on_merge", saved.get("squash")))),
        remove_source_branch=(asked.get("remove_source_branch"), bool(saved.get("force_remove_source_branch"))),
        discussion_locked=(asked.get("discussion_locked"), bool(saved.get("discussion_locked"))),
        allow_collaboration=(asked.get("allow_collaboration"), bool(saved.get("allow_collaboration"))),
    )
