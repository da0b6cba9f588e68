import pytest

from tests.gitlab.merge_request import HEAD, PATH, TARGET, THREAD, serve
from tests.gitlab.standin import nodes, paged
from tests.support.gateway import text_of
from tests.support.service import Answer

BY_ID = {"id": "acme%2Fshop", "merge_request_iid": 42}
NEW = {"title": "Fix", "source_branch": "fix", "target_branch": "main"}
USERS = [{"id": 1, "username": "Ann"}, {"id": 2, "username": "bob"}]
ROW = {
    "iid": "42",
    "title": "Fix",
    "state": "opened",
    "author": {"username": "ann"},
    "project": {"fullPath": "acme/shop"},
}


@pytest.fixture
def directory(gitlab):
    gitlab.rest["GET /users"] = lambda r: [u for u in USERS if r.query["username"] in ("", u["username"].lower())]
    gitlab.rest["GET /projects/acme%2Fshop/milestones"] = []


def test_creating_resolves_names_and_takes_the_milestone_from_the_target_project(gitlab, tools, directory):
    milestones = [{"id": 5, "title": "v1", "group_id": 3}, {"id": 6, "title": "v1", "project_id": 8}]
    gitlab.rest["GET /projects/8/milestones"] = milestones
    saved = {"iid": 42, "sha": HEAD, "assignees": USERS[:1], "reviewers": USERS[1:], "milestone": milestones[1]}
    passed = NEW | {"target_project_id": 8, "squash": False, "labels": ["bug"], "description": "a/b"}
    gitlab.rest["POST /projects/acme%2Fshop/merge_requests"] = saved | passed
    names = {"assignees": ["@ANN"], "reviewers": ["bob"], "milestone": "v1"}
    result = tools.ok("save_merge_request", project_id="acme/shop", **passed, **names)
    assert gitlab.sent("POST").body == passed | {"assignee_ids": [1], "reviewer_ids": [2], "milestone_id": 6}
    assert gitlab.sent("GET", "/projects/8/milestones").query == {"title": "v1", "include_ancestors": "true"}
    people = {"assignees": ["Ann"], "reviewers": ["bob"], "squash": False, "labels": ["bug"]}
    assert result == {"iid": 42, "diff_head_sha": HEAD, "milestone": "v1", **people, **NEW}


@pytest.mark.parametrize(
    ("arguments", "body"),
    [
        ({"labels": [], "assignees": [], "reviewer_ids": []}, {"labels": [], "assignee_ids": [], "reviewer_ids": []}),
        ({"description": "", "source_branch": "x", "target_project_id": 8}, {"description": ""}),
        ({"add_labels": ["a"], "remove_labels": ["b"], "state_event": "close", "milestone_id": 0}, None),
        ({"discussion_locked": False, "allow_collaboration": True, "remove_source_branch": False}, None),
    ],
)
def test_an_update_sends_only_what_was_given(gitlab, tools, arguments, body):
    saved = {"state": "closed", "source_branch": "x", "labels": arguments.get("add_labels", [])}
    gitlab.rest[f"PUT {PATH}"] = saved | {"target_project_id": 8, "allow_collaboration": True}
    assert tools.ok("save_merge_request", **TARGET, **arguments) == saved | {"assignees": [], "reviewers": []}
    assert gitlab.sent("PUT").body == (body or arguments)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"assignee_ids": [1, 2]}, "add [2] to assignee_ids"),
        ({"reviewer_ids": []}, "remove [2] from reviewer_ids"),
        ({"milestone_id": 9}, "milestone_id to 9: it is 5"),
        ({"milestone_id": 0}, "milestone_id to 0: it is 5"),
        ({"labels": ["ui"], "remove_labels": ["ui"]}, 'remove ["bug"] from labels'),
        ({"add_labels": ["bug, ui"]}, 'add ["ui"] to labels'),
        ({"remove_labels": ["bug"]}, 'remove ["bug"] from labels'),
        ({"state_event": "reopen"}, 'state to "opened": it is "merged"'),
        ({"squash": False}, "squash to false"),
        ({"title": "T", "source_branch": "x"}, 'source_branch to "x"'),
        ({"target_branch": "x"}, 'target_branch to "x"'),
        *(({name: True}, name) for name in ("discussion_locked", "allow_collaboration", "remove_source_branch")),
    ],
)
def test_what_gitlab_silently_drops_is_reported(gitlab, tools, arguments, told):
    unchanged = {"assignees": USERS[:1], "reviewers": USERS[1:], "milestone": {"id": 5}, "labels": ["bug"]}
    gitlab.rest[f"PUT {PATH}"] = unchanged | NEW | {"state": "merged", "squash": False, "squash_on_merge": True}
    warning, _causes = tools.ok("save_merge_request", **TARGET, **arguments)["warnings"]
    assert told in warning


def test_the_older_names_of_a_save_keep_to_creating_and_to_updating(gitlab, tools):
    gitlab.rest = dict.fromkeys([f"PUT {PATH}", "POST /projects/acme%2Fshop/merge_requests"], NEW)
    assert "Leave out merge_request_iid" in tools.error("create_merge_request", **TARGET, **NEW)
    assert "merge_request_iid" in tools.error("update_merge_request", project_id="acme/shop", **NEW)
    assert gitlab.writes == []
    tools.ok("create_merge_request", project_id="acme/shop", merge_request_iid=0, **NEW)
    tools.ok("update_merge_request", **TARGET, title="T")
    assert [write.method for write in gitlab.writes] == ["POST", "PUT"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (TARGET | {"reviewers": ["bob", "nobody"]}, "nobody"),
        (TARGET | {"assignees": ["@"]}, "was not found"),
        (TARGET | {"milestone": "v9"}, "v9"),
        (TARGET | {"labels": [""]}, "labels"),
        (TARGET | {"assignees": [], "assignee_ids": [1]}, "at most one"),
        (TARGET | {"source_branch": "x"}, "at least one field"),
        (TARGET | {"description": "/merge"}, "quick action"),
        (TARGET | {"title": "", "description": "", "labels": [], "squash": True}, "would clear description and labels"),
        (NEW | {"description": "Text\r\n/merge"}, "Line 2 of description"),
        (NEW | {"state_event": "close"}, "only with merge_request_iid"),
        ({"title": "Fix"}, "source_branch"),
    ],
)
def test_a_bad_save_writes_nothing(gitlab, tools, directory, arguments, cause):
    assert cause in tools.error("save_merge_request", **{"project_id": "acme/shop"} | arguments)
    assert gitlab.writes == []


def test_a_duplicate_merge_request_is_explained(gitlab, tools):
    gitlab.rest["POST /projects/7/merge_requests"] = Answer({"message": ["Another one exists: !41"]}, 409)
    assert "!41" in tools.error("save_merge_request", project_id="7", **NEW)


def test_a_merge_request_comes_flat_and_without_facets_from_an_older_instance(gitlab, tools):
    gitlab.older = True
    pipeline = {"id": "gid://gitlab/Ci::Pipeline/12", "status": "FAILED"}
    serve(gitlab, **ROW, labels=nodes({"title": "bug"}), approvedBy=nodes(USERS[1]), headPipeline=pipeline)
    result = tools.ok("get_merge_request", url=f"{gitlab.base}/acme/shop/-/merge_requests/42/diffs", include=[])
    expected = {"iid": 42, "author": "ann", "project": "acme/shop", "diff_head_sha": HEAD, "conflicts": False}
    expected |= {"labels": ["bug"], "approved_by": ["bob"], "reviewers": [], "milestone": None}
    assert result.items() >= (expected | {"head_pipeline": {"id": 12, "status": "failed"}}).items()
    assert len(gitlab.seen) == 1


@pytest.mark.parametrize("tool", ["get_merge_request", "get_merge_request_notes", "get_merge_request_conflicts"])
@pytest.mark.parametrize("wrong", [{"project_id": "acme/gone"}, {"merge_request_iid": 43}])
def test_a_missing_project_or_merge_request_is_not_found(gitlab, tools, tool, wrong):
    serve(gitlab)
    assert "was not found" in tools.error(tool, **TARGET | wrong)


def test_the_diffs_facet_has_counts_only(gitlab, tools):
    file = {"path": "a.py", "additions": 3, "deletions": 1}
    serve(gitlab, diffStats=[file], diffStatsSummary={"additions": 3, "deletions": 1, "fileCount": 1})
    gitlab.rest["GET /projects/7"] = {"path_with_namespace": "acme/shop"}
    result = tools.ok("get_merge_request", project_id="7", merge_request_iid=42, include=["diffs"])
    assert result["diff_stats"] == [file]
    assert result["diff_stats_summary"] == {"additions": 3, "deletions": 1, "file_count": 1}
    assert "include" in tools.error("get_merge_request", **TARGET, include=["diffs", "notes"])


def test_commits_come_in_pages_and_as_a_facet(gitlab, tools):
    serve(gitlab)
    gitlab.rest[f"GET {PATH}/commits"] = paged([{"id": f"c{n}", "trailers": {}} for n in range(30)])
    assert tools.ok("get_merge_request_commits", **BY_ID, page=2, per_page=1) == {
        "commits": [{"sha": "c1"}],
        "pagination": {"next_page": 3, "total": 30},
    }
    assert len(tools.ok("get_merge_request", **TARGET, include=["commits"])["commits"]) == 30


def test_the_commits_facet_is_continued_without_a_repeat(gitlab, tools):
    serve(gitlab)
    gitlab.rest[f"GET {PATH}/commits"] = paged([{"id": n} for n in range(130)])
    first = tools.ok("get_merge_request", **TARGET, include=["commits"])
    paging = {"page": first["pagination"]["next_page"], "per_page": first["pagination"]["per_page"]}
    rest = tools.ok("get_merge_request_commits", **BY_ID, **paging)
    assert [commit["sha"] for commit in first["commits"] + rest["commits"]] == list(range(130))


@pytest.mark.parametrize("tail", ["/", "#note_1", "/diffs?commit_id=abc#a_1", "/commits", ".diff", ".patch"])
def test_every_page_of_a_merge_request_names_it(gitlab, tools, tail):
    serve(gitlab)
    assert tools.ok("get_merge_request", url=f"{gitlab.base}/acme/shop/-/merge_requests/42{tail}")["iid"] == 42


@pytest.mark.parametrize("tail", ["", "/new", "/42x", "/4.2"])
def test_a_url_without_a_merge_requests_number_is_refused(gitlab, tools, tail):
    assert "url must end in" in tools.error("get_merge_request", url=f"{gitlab.base}/acme/shop/-/merge_requests{tail}")


def test_a_diff_says_why_its_patch_is_missing(gitlab, tools):
    small = {"old_path": "a", "new_path": "a", "diff": "@@ -1 +1 @@\n-x\n+y\n"}
    large = {"new_path": "b", "diff": "", "too_large": True, "collapsed": True, "a_mode": "0", "b_mode": "100644"}
    gitlab.rest[f"GET {PATH}"] = {"changes_count": "2"}
    gitlab.rest[f"GET {PATH}/diffs"] = paged([small | {"new_file": False, "a_mode": "1", "b_mode": "1"}, large])
    assert tools.ok("get_merge_request_diffs", **BY_ID)["diffs"] == [small, large]
    assert gitlab.sent("GET", f"{PATH}/diffs").query == {"page": "1", "per_page": "20"}
    assert tools.ok("get_merge_request_diffs", **BY_ID, page=2, per_page=1)["diffs"] == [large]


@pytest.mark.parametrize("count", [21, 101])
def test_pipelines_say_when_they_are_cut(gitlab, tools, count):
    serve(gitlab)
    pipelines = [{"id": n, "status": "success"} for n in range(count)]
    gitlab.rest[f"GET {PATH}/pipelines"] = paged(pipelines)
    expected = {"pipelines": pipelines[:100], "has_more": count > 100}
    assert tools.ok("get_merge_request_pipelines", **BY_ID) == expected
    assert tools.ok("get_merge_request", **TARGET, include=["pipelines"]).items() >= expected.items()


def test_discussions_say_whether_they_are_resolved(gitlab, tools):
    serve(gitlab)
    note = {"id": 1, "type": "DiffNote", "author": USERS[1], "resolvable": True, "resolved": False}
    note["position"] = {"new_path": "a", "new_line": 3, "head_sha": HEAD}
    gitlab.rest[f"GET {PATH}/discussions"] = [{"id": "6a9c", "notes": [note]}, {"id": "ff", "notes": [{"id": 2}]}]
    first = {"id": "gid://gitlab/DiffNote/1", "author": "bob", "resolved": False}
    assert tools.ok("get_merge_request", **TARGET, include=["discussions"])["discussions"] == [
        {"id": THREAD, "resolved": False, "notes": [first | {"position": {"new_path": "a", "new_line": 3}}]},
        {"id": "gid://gitlab/Discussion/ff", "notes": [{"id": "gid://gitlab/Note/2"}]},
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "asked"),
    [
        ("get_merge_request", {"include": ["notes"], "notes_first": 5, "notes_after": "c"}, {"first": 5, "after": "c"}),
        ("get_merge_request_notes", {}, {"first": 100}),
        ("get_merge_request_notes", {"first": 2, "after": "c"}, {"first": 2, "after": "c"}),
        ("get_merge_request_notes", {"last": 2}, {"last": 2}),
        ("get_merge_request_notes", {"before": "c"}, {"last": 100, "before": "c"}),
    ],
)
def test_notes_page_both_ways_and_name_their_thread(gitlab, tools, tool, arguments, asked):
    gitlab.older = True
    serve(gitlab, notes=nodes({"id": "n1", "body": "Hi", "author": None, "discussion": {"id": THREAD}}, cursor="next"))
    result = tools.ok(tool, **TARGET, **arguments)
    [note] = result["notes"]
    assert (note["body"], note["author"], note["discussion_id"]) == ("Hi", None, THREAD)
    assert result["page_info"]["end_cursor"] == "next"
    assert gitlab.arguments("notes").items() >= asked.items()
    assert not {"first", "last"} <= gitlab.arguments("notes").keys()


def test_conflicts_come_under_a_heading_for_each_file(gitlab, tools):
    markers = "<<<<<<< a\nx\n=======\ny\n>>>>>>> a"
    files = [{"ourPath": "a", "theirPath": "a", "content": markers}, {"ourPath": "new.png", "theirPath": "old.png"}]
    serve(gitlab, conflictStatus="HAS_CONFLICTS", conflictFiles=files)
    text = text_of(tools.call("get_merge_request_conflicts", TARGET))
    assert text.startswith(f"# File: a\n{markers}\n\n# File: old.png -> new.png\n(No text")
    assert tools.ok("get_merge_request", **TARGET, include=["conflicts"])["conflict_files"][0]["content"] == markers


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ("NO_CONFLICTS", "no conflicts"),
        ("UNCHECKED", "not yet checked"),
        ("BRANCH_MISSING", "missing"),
        ("NO_PUSH_ACCESS", "permission to push"),
        ("HAS_CONFLICTS", "locally"),
    ],
)
def test_absent_conflicts_are_an_error_of_the_tool_and_null_in_the_facet(gitlab, tools, status, cause):
    serve(gitlab, conflictStatus=status)
    assert cause in tools.error("get_merge_request_conflicts", **TARGET)
    result = tools.ok("get_merge_request", **TARGET, include=["conflicts"])
    assert (result["conflict_status"], result["conflict_files"]) == (status, None)


def test_an_older_instance_can_only_say_that_there_are_conflicts(gitlab, tools):
    gitlab.older = True
    serve(gitlab, conflicts=True)
    told = "GitLab 19.4. The merge request has conflicts"
    assert told in tools.error("get_merge_request_conflicts", **TARGET)
    assert told in tools.error("get_merge_request", **TARGET, include=["conflicts"])


def test_a_projects_list_passes_every_filter(gitlab, tools):
    gitlab.older = True
    gitlab.graph["project"] = {"mergeRequests": nodes(ROW, None, cursor="next")}
    same = {"state": "merged", "search": "fix", "after": "c"}
    people = {"author_username": "@a", "assignee_username": "b", "reviewer_username": "c", "scope": "created_by_me"}
    result = tools.ok("list_merge_requests", project_id="acme/shop", labels="x, y z,", milestone="v1", **same, **people)
    asked = same | {"authorUsername": "a", "assigneeUsername": "b", "reviewerUsername": "c", "first": 20}
    assert gitlab.arguments("mergeRequests").items() >= (asked | {"milestoneTitle": "v1"}).items()
    assert gitlab.arguments("mergeRequests")["labelName"] == ["x", "y z"]
    assert [(row["iid"], row["author"]) for row in result["merge_requests"]] == [(42, "ann")]
    assert result["page_info"] == {"has_next_page": True, "end_cursor": "next"}


@pytest.mark.parametrize(
    ("scope", "role"), [("created_by_me", "author"), ("assigned_to_me", "assignee"), ("review_requested", "reviewer")]
)
def test_a_groups_list_covers_subgroups_and_a_scope_means_the_tokens_user(gitlab, tools, scope, role):
    gitlab.graph = {"group": {"mergeRequests": nodes(ROW)}, "currentUser": {"username": "me"}}
    [row] = tools.ok("list_merge_requests", url=f"{gitlab.base}/acme/team", scope=scope)["merge_requests"]
    assert row["project"] == "acme/shop"
    asked = {"includeSubgroups": True, "includeArchived": False, f"{role}Username": "me"}
    assert gitlab.arguments("mergeRequests").items() >= asked.items()


def test_a_groups_number_is_resolved_for_its_list(gitlab, tools):
    gitlab.rest["GET /groups/4"], gitlab.graph["group"] = {"full_path": "acme"}, {"mergeRequests": nodes(ROW)}
    assert len(tools.ok("list_merge_requests", group_id="4", first=100)["merge_requests"]) == 1
    assert (gitlab.arguments("group"), gitlab.arguments("mergeRequests")["first"]) == ({"fullPath": "acme"}, 100)


def test_listing_a_missing_group_is_not_found(gitlab, tools):
    assert "The group gone was not found" in tools.error("list_merge_requests", group_id="gone")
