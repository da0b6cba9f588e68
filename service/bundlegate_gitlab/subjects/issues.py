"""Issues through the REST API. The work item tools cover the same ground, and more."""

from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.dropped import differing, label_names, members, warnings
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json, pick
from bundlegate_gitlab.targets import plain_id
from bundlegate_gitlab_contract import issues as models

_FIELDS = (
    "id iid project_id title description state type=issue_type confidential web_url reference=references.full "
    "author=author.username labels milestone=milestone.title due_date weight health_status epic_iid "
    "created_at updated_at closed_at user_notes_count merge_requests_count"
)


async def create_issue(gitlab: GitLab, args: models.CreateIssue) -> Json:
    body = given(
        title=args.title,
        description=inert(args.description, "description") if args.description else None,
        assignee_ids=args.assignee_ids,
        milestone_id=args.milestone_id,
        labels=args.labels,
        confidential=args.confidential,
        epic_id=args.epic_id,
    )
    issue = await gitlab.write("POST", route("/projects/{}/issues", plain_id(args.id)), body)
    assignees = [user["id"] for user in issue.get("assignees") or ()]
    return _issue(issue) | warnings(
        members("assignee_ids", assignees, added=filter(None, args.assignee_ids or ())),
        members("labels", issue.get("labels") or (), added=label_names(args.labels)),
        differing(
            milestone_id=(args.milestone_id or None, (issue.get("milestone") or {}).get("id")),
            confidential=(args.confidential or None, issue.get("confidential")),
            epic_id=(args.epic_id, (issue.get("epic") or {}).get("id")),
        ),
    )


async def get_issue(gitlab: GitLab, args: models.GetIssue) -> Json:
    return _issue(await gitlab.get(route("/projects/{}/issues/{}", plain_id(args.id), args.issue_iid)))


def _issue(issue: Json) -> Json:
    return pick(issue, _FIELDS) | {"assignees": [pick(user, "id username") for user in issue.get("assignees") or ()]}
