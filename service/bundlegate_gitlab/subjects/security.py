"""Vulnerabilities and scan profiles."""

from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.errors import not_found
from bundlegate_gitlab.results import Json, plain
from bundlegate_gitlab.targets import global_id, plain_id
from bundlegate_gitlab_contract import security as models

_STATE_CHANGES = {
    "dismiss": """
mutation($input: VulnerabilityDismissInput!) {
  vulnerabilityDismiss(input: $input) { errors vulnerability { state severity dismissalReason webUrl } }
}""",
    "confirm": """
mutation($input: VulnerabilityConfirmInput!) {
  vulnerabilityConfirm(input: $input) { errors vulnerability { state severity webUrl } }
}""",
    "revert_to_detected": """
mutation($input: VulnerabilityRevertToDetectedInput!) {
  vulnerabilityRevertToDetected(input: $input) { errors vulnerability { state severity webUrl } }
}""",
}
_SEVERITY = """
mutation($id: VulnerabilityID!, $severity: VulnerabilitySeverity!, $comment: String!) {
  vulnerabilitiesSeverityOverride(input: {vulnerabilityIds: [$id], severity: $severity, comment: $comment}) {
    errors vulnerabilities { state severity webUrl }
  }
}"""
_ISSUE = """
mutation($id: VulnerabilityID!, $project: ProjectID!) {
  vulnerabilitiesCreateIssue(input: {vulnerabilityIds: [$id], project: $project}) { errors issue { iid title webUrl } }
}"""
_ATTACH = """
mutation($profile: SecurityScanProfileID!, $projects: [ProjectID!], $groups: [GroupID!]) {
  securityScanProfileAttach(input: {securityScanProfileId: $profile, projectIds: $projects, groupIds: $groups}) {
    errors
  }
}"""


async def save_vulnerability(gitlab: GitLab, args: models.SaveVulnerability) -> Json:
    id_ = global_id("Vulnerability", args.vulnerability_id)
    if args.action == "create_issue":
        changed = await _create_issue(gitlab, id_, plain_id(args.project_full_path or ""))
    elif args.action == "update_severity":
        payload = await gitlab.mutate(_SEVERITY, id=id_, severity=args.severity, comment=args.comment)
        changed = next(iter(payload["vulnerabilities"] or ()), None)
    else:
        reason = args.dismissal_reason if args.action == "dismiss" else None
        fields = given(id=id_, comment=args.comment, dismissalReason=reason)
        changed = (await gitlab.mutate(_STATE_CHANGES[args.action], input=fields))["vulnerability"]
    if changed is None:
        raise not_found(f"Vulnerability {args.vulnerability_id}")
    return {"vulnerability_id": args.vulnerability_id, **plain(changed)}


async def attach_scan_profile(gitlab: GitLab, args: models.AttachScanProfile) -> Json:
    profile = global_id("Security::ScanProfile", args.security_scan_profile_id)
    projects = list(dict.fromkeys(global_id("Project", each) for each in args.project_ids or ()))
    groups = list(dict.fromkeys(global_id("Group", each) for each in args.group_ids or ()))
    await gitlab.mutate(_ATTACH, profile=profile, projects=projects or None, groups=groups or None)
    return {"security_scan_profile_id": profile, "attached_project_ids": projects, "queued_group_ids": groups}


async def _create_issue(gitlab: GitLab, vulnerability: str, path: str) -> Json | None:
    project = await gitlab.get(route("/projects/{}", path))
    issue = (await gitlab.mutate(_ISSUE, id=vulnerability, project=global_id("Project", project["id"])))["issue"]
    return {"issue": issue | {"iid": int(issue["iid"])}} if issue else None
