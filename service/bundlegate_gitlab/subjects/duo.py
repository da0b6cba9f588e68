"""Sessions of the GitLab Duo Agent Platform, which its API calls workflows."""

from typing import Any

from bundlegate_gitlab.api import GitLab, given
from bundlegate_gitlab.errors import MissingFeature, not_found
from bundlegate_gitlab.results import Json, connection, pick, plain, with_camel_page_info
from bundlegate_gitlab.targets import Namespace, confirm_path, global_id, number_of, project_of, project_path
from bundlegate_gitlab_contract import duo as models

_MAX_GOAL = 160
_POLL_SECONDS = {"created": 120, "running": 30}
# A chat whose turn is over waits for input.
_ANSWERED = ("finished", "input_required")
_APPROVE = "A person must approve or reject {} in GitLab, or in the editor that runs the session. These tools cannot."
_NEXT_STEPS = {
    "plan_approval_required": _APPROVE.format("the plan"),
    "tool_call_approval_required": _APPROVE.format("a tool call"),
    "input_required": "To continue, a person must reply in the session. These tools cannot.",
    "paused": "To continue, a person must resume the session. These tools cannot.",
}

_SESSIONS = """
query($project: ID, $group: DuoWorkflowStatusGroup, $first: Int, $after: String) {
  duoWorkflowWorkflows(projectPath: $project, statusGroup: $group, excludeTypes: ["chat"],
                       first: $first, after: $after) {
    pageInfo { hasNextPage endCursor } nodes { id statusName goal workflowDefinition createdAt webUrl }
  }
}"""
_SESSION = """
query($id: AiDuoWorkflowsWorkflowID!) {
  duoWorkflowWorkflows(workflowId: $id) {
    nodes { statusName webUrl latestCheckpoint { duoMessages { role messageType content } } }
  }
}"""


async def list_duo_sessions(gitlab: GitLab, args: models.ListDuoSessions) -> Json:
    project = None
    if args.url or args.project_id:
        project = await project_path(gitlab, await project_of(gitlab, args.url, args.project_id))
    group = args.status_group and args.status_group.upper()
    found = await _workflows(gitlab, _SESSIONS, project=project, group=group, first=args.first, after=args.after)
    page = connection("sessions", found)
    if project is not None and not page["sessions"]:
        await confirm_path(gitlab, Namespace("projects", project))
    return with_camel_page_info(page | {"sessions": [_row(session) for session in page["sessions"]]})


async def get_duo_session(gitlab: GitLab, args: models.GetDuoSession) -> Json:
    workflow = global_id("Ai::DuoWorkflows::Workflow", args.workflow_id)
    if not (sessions := plain(await _workflows(gitlab, _SESSION, id=workflow))):
        raise not_found(f"Duo session {args.workflow_id}")
    session, status = sessions[0], sessions[0]["status_name"]
    result = {"workflow_id": args.workflow_id, "status": status} | given(
        web_url=session.get("web_url"), poll_after_seconds=_POLL_SECONDS.get(status), next_step=_NEXT_STEPS.get(status)
    )
    return result | {"answer": _answer(session)} if status in _ANSWERED else result


async def _workflows(gitlab: GitLab, document: str, /, **variables: Any) -> Json:
    try:
        data = await gitlab.query(document, **variables)
    except MissingFeature:
        # webUrl is newer than the other fields.
        data = await gitlab.query(document.replace(" webUrl", ""), **variables)
    workflows: Json = data["duoWorkflowWorkflows"]
    return workflows


def _row(session: Json) -> Json:
    row = pick(session, "status=status_name goal workflow_definition created_at")
    if len(row["goal"] or "") > _MAX_GOAL:
        row["goal"] = row["goal"][: _MAX_GOAL - 1] + "…"
    return {"workflow_id": number_of(session["id"])} | row | given(web_url=session.get("web_url"))


def _answer(session: Json) -> str | None:
    messages = (session["latest_checkpoint"] or {}).get("duo_messages") or []
    said = (
        each["content"] for each in messages[::-1] if each["role"] == "assistant" or each["message_type"] == "agent"
    )
    return next((content for content in said if content.strip()), None)
