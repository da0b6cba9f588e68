"""After a push GitLab reports no conflicts until it has checked, and only a read by REST starts the check."""

import pytest

from tests.gitlab.merge_request import PATH, TARGET, serve


def just_pushed(gitlab, status="UNCHECKED"):
    found = serve(gitlab, conflicts=False, mergeStatusEnum=status, conflictStatus="UNCHECKED")

    def check(_):
        found.update(conflicts=True, mergeStatusEnum="CANNOT_BE_MERGED")
        return {"has_conflicts": False, "merge_status": "checking"}

    gitlab.rest[f"GET {PATH}"] = check
    return found


@pytest.mark.parametrize("status", ["UNCHECKED", "CHECKING", "CANNOT_BE_MERGED_RECHECK"])
def test_conflicts_are_unchecked_until_the_check_that_the_read_starts(gitlab, tools, status):
    just_pushed(gitlab, status)
    assert [tools.ok("get_merge_request", **TARGET)["conflicts"] for _ in range(2)] == ["unchecked", True]
    assert len(gitlab.requests) == 1


@pytest.mark.parametrize("older", [False, True])
def test_asking_for_the_conflicting_files_starts_the_check_too(gitlab, tools, older):
    found, gitlab.older = just_pushed(gitlab), older
    assert "not yet checked" in tools.error("get_merge_request_conflicts", **TARGET)
    assert found["conflicts"]


def test_a_merged_merge_request_is_not_checked(gitlab, tools):
    just_pushed(gitlab)["state"] = "merged"
    assert (tools.ok("get_merge_request", **TARGET)["conflicts"], gitlab.requests) == (False, [])
