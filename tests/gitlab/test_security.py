import pytest

ID = "gid://gitlab/Vulnerability/567"
PROFILE = "gid://gitlab/Security::ScanProfile/1"
PROJECT, GROUP = "gid://gitlab/Project/7", "gid://gitlab/Group/4"


def save(call, action, **arguments):
    return call("save_vulnerability", action=action, **{"vulnerability_id": "567"} | arguments)


@pytest.mark.parametrize(
    ("action", "mutation", "state", "reason"),
    [
        ("dismiss", "vulnerabilityDismiss", "DISMISSED", {"dismissalReason": "FALSE_POSITIVE"}),
        ("confirm", "vulnerabilityConfirm", "CONFIRMED", {}),
        ("revert_to_detected", "vulnerabilityRevertToDetected", "DETECTED", {}),
    ],
)
def test_a_state_change_sends_a_reason_only_to_dismiss(gitlab, tools, action, mutation, state, reason):
    gitlab.older = True
    gitlab.graph = {mutation: {"vulnerability": {"state": state, "severity": "LOW", "webUrl": "w"}}}
    result = save(tools.ok, action, comment="Checked", dismissal_reason="FALSE_POSITIVE")
    assert result.items() >= {"vulnerability_id": "567", "state": state, "severity": "LOW", "web_url": "w"}.items()
    assert gitlab.arguments(mutation) == {"input": {"id": ID, "comment": "Checked"} | reason}


def test_severity_is_overridden_with_its_comment(gitlab, tools):
    gitlab.graph = {"vulnerabilitiesSeverityOverride": {"vulnerabilities": [{"severity": "CRITICAL"}]}}
    assert save(tools.ok, "update_severity", severity="CRITICAL", comment="Reachable")["severity"] == "CRITICAL"
    sent = {"vulnerabilityIds": [ID], "severity": "CRITICAL", "comment": "Reachable"}
    assert gitlab.arguments("vulnerabilitiesSeverityOverride") == {"input": sent}


def test_an_issue_is_created_in_the_project_that_the_path_names(gitlab, tools):
    gitlab.rest["GET /projects/acme%2Fshop"] = {"id": 7}
    gitlab.graph = {"vulnerabilitiesCreateIssue": {"issue": {"iid": "12", "title": "t", "webUrl": "w"}}}
    result = save(tools.ok, "create_issue", project_full_path="acme/shop")
    assert result == {"vulnerability_id": "567", "issue": {"iid": 12, "title": "t", "web_url": "w"}}
    assert gitlab.arguments("vulnerabilitiesCreateIssue") == {"input": {"vulnerabilityIds": [ID], "project": PROJECT}}


@pytest.mark.parametrize(
    ("action", "arguments", "said"),
    [
        ("update_severity", {"severity": "LOW", "comment": ""}, "severity and comment"),
        ("update_severity", {"comment": "Why"}, "severity and comment"),
        ("create_issue", {}, "project_full_path"),
        ("create_issue", {"project_full_path": "no/such"}, "Not found"),
        ("confirm", {"vulnerability_id": "abc"}, "vulnerability_id"),
    ],
)
def test_an_incomplete_change_to_a_vulnerability_writes_nothing(gitlab, tools, action, arguments, said):
    assert said in save(tools.error, action, **arguments)
    assert gitlab.writes == []


@pytest.mark.parametrize(("payload", "said"), [({"errors": ["Too late"]}, "Too late"), ({}, "not found")])
@pytest.mark.parametrize(
    ("action", "mutation"),
    [
        ("confirm", "vulnerabilityConfirm"),
        ("update_severity", "vulnerabilitiesSeverityOverride"),
        ("create_issue", "vulnerabilitiesCreateIssue"),
    ],
)
def test_a_change_that_gitlab_did_not_make_is_an_error(gitlab, tools, action, mutation, payload, said):
    gitlab.rest["GET /projects/7"], gitlab.graph = {"id": 7}, {mutation: payload}
    assert said in save(tools.error, action, severity="LOW", comment="Why", project_full_path="7")
    assert len(gitlab.writes) == 1


def test_a_profile_is_attached_once_to_each_project_and_queued_for_groups(gitlab, tools):
    gitlab.graph = {"securityScanProfileAttach": {}}
    targets = {"project_ids": [PROJECT, "7"], "group_ids": [GROUP]}
    result = tools.ok("attach_scan_profile", security_scan_profile_id=PROFILE, **targets)
    assert result == {
        "security_scan_profile_id": PROFILE,
        "attached_project_ids": [PROJECT],
        "queued_group_ids": [GROUP],
    }
    sent = {"securityScanProfileId": PROFILE, "projectIds": [PROJECT], "groupIds": [GROUP]}
    assert gitlab.arguments("securityScanProfileAttach") == {"input": sent}


def test_a_profile_may_be_named_by_its_scan_type(gitlab, tools):
    gitlab.graph = {"securityScanProfileAttach": {}}
    profile = "gid://gitlab/Security::ScanProfile/secret_detection"
    tools.ok("attach_scan_profile", security_scan_profile_id=profile, group_ids=["4"])
    sent = {"securityScanProfileId": profile, "groupIds": [GROUP]}
    assert gitlab.arguments("securityScanProfileAttach") == {"input": sent}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "project_ids or group_ids"),
        ({"project_ids": [GROUP]}, "project_ids"),
        ({"group_ids": ["acme"]}, "group_ids"),
        ({"project_ids": [str(number) for number in range(100)], "group_ids": [GROUP]}, "at most 100"),
        ({"project_ids": [PROJECT], "security_scan_profile_id": PROJECT}, "Security::ScanProfile"),
    ],
)
def test_bad_targets_of_a_profile_are_refused(gitlab, tools, arguments, said):
    assert said in tools.error("attach_scan_profile", **{"security_scan_profile_id": PROFILE} | arguments)
    assert gitlab.seen == []


@pytest.mark.parametrize(("older", "said"), [(False, "one root namespace"), (True, "lacks a feature")])
def test_a_profile_that_gitlab_cannot_attach_says_why(gitlab, tools, older, said):
    gitlab.older, gitlab.graph = older, {"securityScanProfileAttach": {"errors": ["Use one root namespace"]}}
    assert said in tools.error("attach_scan_profile", security_scan_profile_id=PROFILE, project_ids=[PROJECT])
    assert len(gitlab.writes) == 1
