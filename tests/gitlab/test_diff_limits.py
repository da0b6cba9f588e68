"""GitLab ends a list of changed files at its limits, with no sign in the list."""

import pytest

from tests.gitlab.merge_request import PATH
from tests.gitlab.standin import paged

COMMITS = "GET /projects/7/repository/commits"
FILE = {"new_path": "a", "diff": "@@ -1 +1 @@\n-x\n+y\n"}
RENAMED = {"new_path": "b", "old_path": "c", "renamed_file": True, "diff": ""}


@pytest.mark.parametrize(
    ("listed", "totals", "truncated"),
    [
        ([FILE] * 999, (999, 999), False),
        ([FILE] * 1000, (1200, 1200), True),
        ([FILE] * 1000, (1000, 1000), True),
        ([FILE] * 3, (60_000, 60_000), True),
        ([], (60_000, 0), True),
        ([FILE, RENAMED], (41, 41), False),
        ([FILE, RENAMED], (60_000, 1), True),
        ([FILE, {"new_path": "b", "too_large": True, "diff": ""}], (60_000, 1), "unknown"),
        ([FILE, {"new_path": "b", "diff": "Binary files a/b and b/b differ\n"}], (1, 1), False),
        ([FILE, {"new_path": "b", "diff": "Binary files a/b and b/b differ\n"}], (9, 1), "unknown"),
    ],
)
def test_a_commits_diff_is_called_whole_only_if_it_adds_up(gitlab, tools, listed, totals, truncated):
    gitlab.rest[f"{COMMITS}/abc"] = {"id": "abc", "stats": dict(zip(("additions", "deletions"), totals, strict=True))}
    gitlab.rest[f"{COMMITS}/abc/diff"] = paged(listed)
    diff = tools.ok("get_commit", project_id="7", commit_sha="abc", include=["diff"])["diff"]
    assert (diff["truncated"], "file_count" in diff) == (truncated, truncated is False)


@pytest.mark.parametrize(("count", "truncated"), [("3", False), ("3+", True), (None, False)])
def test_the_last_page_of_a_merge_requests_diff_says_whether_files_are_missing(gitlab, tools, count, truncated):
    gitlab.rest = {f"GET {PATH}": {"changes_count": count}, f"GET {PATH}/diffs": paged([FILE] * 3)}
    asked = {"id": "acme/shop", "merge_request_iid": 42, "per_page": 2}
    assert "truncated" not in tools.ok("get_merge_request_diffs", **asked)
    assert tools.ok("get_merge_request_diffs", **asked, page=2)["truncated"] is truncated
