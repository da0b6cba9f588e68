import base64
import hashlib
from urllib.parse import quote

import pytest

from tests.gitlab.standin import nodes, paged
from tests.support.service import Answer

R = "/projects/acme%2Fshop/repository"
SHOP = {"project_id": "acme/shop"}
SHA = "a" * 40
COMMIT = {"id": SHA, "title": "Fix", "web_url": "w", "stats": {"additions": 2, "deletions": 1, "total": 3}}
SUMMARY = {"sha": SHA, "title": "Fix", "web_url": "w", "stats": {"additions": 2, "deletions": 1}}
CREATE = {"action": "create", "file_path": "a.txt", "content": "one two"}


@pytest.fixture
def commit(gitlab):
    """The arguments of add_commit but for its actions, on a branch that exists."""
    gitlab.rest[f"GET {R}/branches/f%2Fx"] = {"commit": {"id": "tip"}}
    gitlab.rest[f"POST {R}/commits"] = Answer(COMMIT, 201)
    return {**SHOP, "branch": "f/x", "commit_message": "Fix"}


def serve_file(gitlab, content, path="a.txt", repository=R, sent=None, algorithm="sha1"):
    gitlab.rest[f"GET {repository}/files/{quote(path, safe='')}"] = {
        "size": len(content),
        "content": base64.b64encode(sent or content).decode(),
        "blob_id": hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest(),
        "last_commit_id": "read",
    }


def edit(old, new, path="a.txt", **others):
    return {"action": "update", "file_path": path, "old_str": old, "new_str": new, **others}


def committed(gitlab):
    """The one action that was sent, and its content."""
    [action] = gitlab.sent("POST").body["actions"]
    assert action.pop("encoding") == "base64"
    return action, base64.b64decode(action.pop("content"))


def test_every_kind_of_action_goes_in_one_commit(gitlab, tools, commit):
    actions = [
        {"action": "create", "file_path": "a", "content": "AAE=", "encoding": "base64"},
        {"action": "update", "file_path": "b", "content": "", "encoding": "text", "last_commit_id": "c1"},
        {"action": "move", "file_path": "c", "previous_path": "d"},
        {"action": "delete", "file_path": "e"},
        {"action": "chmod", "file_path": "f", "execute_filemode": False},
    ]
    result = tools.ok("add_commit", **commit, actions=actions, start_branch="main", start_project="up/shop")
    assert result == {**SUMMARY, "branch": "f/x", "branch_created": False}
    assert gitlab.sent("POST").body == {"branch": "f/x", "commit_message": "Fix", "actions": actions}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("가\n나\n", "나", "\\1 다", "가\n\\1 다\n"),
        ("\ufeffa\r\nb\r\nc", "a\nb", "x\ny", "\ufeffx\r\ny\r\nc"),
        ("a\r\nb\r\n", "a\r\n", "", "b\r\n"),
        ("a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n"),
        ("a\r\nb\nc\r\n", "b\n", "x\n", "a\r\nx\nc\r\n"),
    ],
)
def test_an_edit_keeps_every_other_byte_and_guards_against_a_race(gitlab, tools, commit, before, old, new, after):
    serve_file(gitlab, before.encode(), "d/a b.txt")
    tools.ok("add_commit", **commit, actions=[edit(old, new, "d/a b.txt")], start_branch="main")
    action = {"action": "update", "file_path": "d/a b.txt", "last_commit_id": "read"}
    assert committed(gitlab) == (action, after.encode())
    assert gitlab.sent("GET", f"{R}/files/d%2Fa%20b.txt").query == {"ref": "tip"}


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (edit("one", "one", last_commit_id="mine"), {"action": "update", "last_commit_id": "mine"}),
        (CREATE, {"action": "create"}),
        (
            {"action": "move", "file_path": "a.txt", "previous_path": "old.txt"},
            {"action": "move", "previous_path": "old.txt", "last_commit_id": "read"},
        ),
    ],
)
def test_an_edit_sees_the_actions_before_it(gitlab, tools, commit, earlier, expected):
    serve_file(gitlab, b"one two", earlier.get("previous_path", "a.txt"), algorithm="sha256")
    tools.ok("add_commit", **commit, actions=[earlier, edit("two", "2"), edit("e 2", "e 3")])
    assert committed(gitlab) == ({"file_path": "a.txt", **expected}, b"one 3")


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ({"content": b"b"}, "does not contain"),
        ({"content": b"aa aa"}, "more than once"),
        ({"content": b"aaa"}, "more than once"),
        ({"content": b"aa\0"}, "binary"),
        ({"content": b"version https://git-lfs.github.com/spec/v1\noid sha256:aa\n"}, "Git LFS"),
        ({"content": "aa 한글".encode("cp949")}, "not UTF-8"),
        ({"content": "aa 한글".encode("cp949"), "sent": "aa 한글".encode()}, "not UTF-8"),
        ({"content": b"aa", "path": "other"}, "does not exist"),
    ],
)
def test_an_edit_that_is_unclear_or_would_corrupt_the_file_commits_nothing(gitlab, tools, commit, file, words):
    serve_file(gitlab, **file)
    error = tools.error("add_commit", **commit, actions=[CREATE | {"file_path": "b"}, edit("aa", "x")])
    assert words in error
    assert "actions[1]" in error
    assert gitlab.writes == []


@pytest.mark.parametrize("size", [(10 << 20) + 1, 25 << 20])
def test_a_file_above_10_mib_is_not_edited(gitlab, tools, commit, size):
    serve_file(gitlab, b"a".ljust(size))
    assert "larger than 10 MiB" in tools.error("add_commit", **commit, actions=[edit("a", "x")])
    assert gitlab.writes == []


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ([{"action": "delete", "file_path": "a.txt"}, edit("a", "b")], "earlier action"),
        ([{"action": "move", "file_path": "b", "previous_path": "a.txt"}, edit("a", "b")], "earlier action"),
        ([CREATE | {"content": "a", "encoding": "base64"}, edit("a", "b")], "not valid base64"),
        ([edit("a", "b", content="c")], "at most one of content and old_str"),
        ([edit("a", "b", action="create")], "only when action is update"),
        ([edit("a", "b", encoding="base64")], "encoding is text"),
        ([edit("", "b")], "old_str"),
        ([{"action": "update", "file_path": "a.txt"}], "content or old_str"),
        ([{"action": "move", "file_path": "a.txt"}], "previous_path"),
        ([{"action": "chmod", "file_path": "a.txt"}], "execute_filemode"),
        ([{"action": "chmod", "file_path": "a.txt", "execute_filemode": True, "content": "x"}], "Leave out content"),
        ([{"action": "move", "file_path": "b", "previous_path": "a.txt", "content": ""}], "empty content"),
        ([{"action": "move", "file_path": "b", "previous_path": ""}], "previous_path"),
        ([{"action": "update", "file_path": "a.txt", "content": "x", "last_commit_id": ""}], "last_commit_id"),
    ],
)
def test_actions_that_make_no_sense_commit_nothing(gitlab, tools, commit, actions, words):
    serve_file(gitlab, b"a")
    assert words in tools.error("add_commit", **commit, actions=actions)
    assert gitlab.writes == []


@pytest.mark.parametrize(
    ("start", "sent", "source"),
    [
        ({"start_branch": "main"}, {}, R),
        ({"start_sha": "aaaa"}, {"start_sha": SHA}, R),
        ({"start_branch": "main", "start_project": "up/shop"}, {}, "/projects/up%2Fshop/repository"),
    ],
)
def test_a_new_branch_is_edited_where_it_starts(gitlab, tools, commit, start, sent, source):
    gitlab.rest |= {f"GET {source}/branches/main": {"commit": COMMIT}, f"GET {source}/commits/aaaa": COMMIT}
    serve_file(gitlab, b"a", repository=source)
    assert tools.ok("add_commit", **commit | {"branch": "new"}, actions=[edit("a", "b")], **start)["branch_created"]
    assert gitlab.sent("GET", f"{source}/files/a.txt").query == {"ref": SHA}
    assert ("last_commit_id" in committed(gitlab)[0]) == ("start_branch" in start)
    assert {key: value for key, value in gitlab.sent("POST").body.items() if "start" in key} == start | sent


def test_a_missing_branch_needs_a_start_unless_the_repository_is_empty(gitlab, tools, commit):
    arguments = {**commit, "branch": "main", "actions": [CREATE]}
    gitlab.rest["GET /projects/acme%2Fshop"] = project = {"empty_repo": False}
    assert "give start_branch or start_sha" in tools.error("add_commit", **arguments)
    assert "start_branch" in tools.error("add_commit", **arguments, start_branch="gone")
    assert "start_sha" in tools.error("add_commit", **arguments, start_sha="0000")
    assert gitlab.writes == []
    project["empty_repo"] = True
    assert tools.ok("add_commit", **arguments)["branch_created"]


def test_a_concurrent_change_is_reported_and_not_retried(gitlab, tools, commit):
    serve_file(gitlab, b"a")
    gitlab.rest[f"POST {R}/commits"] = Answer({"message": "The file has changed"}, 400)
    assert "The file has changed" in tools.error("add_commit", **commit, actions=[edit("a", "b")])
    assert len(gitlab.writes) == 1


def test_get_commit_takes_a_url_or_a_branch(gitlab, tools):
    gitlab.rest[f"GET {R}/commits/f%2Fx"] = gitlab.rest[f"GET {R}/commits/abc"] = COMMIT
    url = f"{gitlab.base}/acme/shop"
    assert tools.ok("get_commit", **SHOP, commit_sha="f/x") == SUMMARY
    assert tools.ok("get_commit", url=f"{url}/-/commit/abc?view=inline") == SUMMARY
    assert "differ" in tools.error("get_commit", url=f"{url}/-/commit/abc", commit_sha="def")
    assert "/-/commit/<sha>" in tools.error("get_commit", url=url)
    assert "Not found" in tools.error("get_commit", **SHOP, commit_sha="gone")


@pytest.mark.parametrize(
    "tail", ["commit/{}#note_1", "commit/{}.patch", "commit/{}/pipelines", "merge_requests/4/diffs?commit_id={}#a_1"]
)
def test_every_page_of_a_commit_names_it(gitlab, tools, tail):
    gitlab.rest[f"GET {R}/commits/{SHA}"] = COMMIT
    assert tools.ok("get_commit", url=f"{gitlab.base}/acme/shop/-/{tail.format(SHA)}") == SUMMARY


def diff_of(gitlab, tools, changes, **options):
    commit = COMMIT | {"stats": {"additions": 200, "deletions": 100}}
    gitlab.rest |= {f"GET {R}/commits/main": commit, f"GET {R}/commits/{SHA}/diff": paged(changes)}
    return tools.ok("get_commit", **SHOP, commit_sha="main", include=["diff"], **options)["diff"]


def test_diff_stats_cover_every_page_and_do_not_guess(gitlab, tools):
    change = {"new_path": "a", "diff": "--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n--- sql\n+++i\n+b\n\\ No newline\n"}
    large = {"new_path": "n", "old_path": "o", "renamed_file": True, "too_large": True, "diff": ""}
    diff = diff_of(gitlab, tools, [change] * 100 + [large])
    assert (diff["file_count"], diff["truncated"]) == (101, False)
    assert diff["files"][0] == {"path": "a", "additions": 2, "deletions": 1}
    unknown = {"additions": None, "deletions": None}
    assert diff["files"][100] == {"path": "n", "old_path": "o", "renamed_file": True, "too_large": True, **unknown}


def test_a_full_patch_says_what_it_leaves_out(gitlab, tools):
    changes = [{"new_path": "big", "diff": "@@\n+" + "x" * 500_000}] + [{"new_path": "a", "diff": "@@\n+a"}] * 1000
    diff = diff_of(gitlab, tools, changes, diff_detail="full_patch")
    assert diff["files"][0] == {"path": "big", "additions": 1, "deletions": 0, "patch_omitted": True}
    assert (diff["files"][1]["patch"], len(diff["files"]), diff["truncated"]) == ("@@\n+a", 1000, True)


def test_notes_are_paged_by_note_across_threads(gitlab, tools):
    threads = [{"id": "t1", "notes": [{"id": 1}, {"id": 2}, {"id": 3}]}, {"id": "t2", "notes": [{"id": 4}]}]
    gitlab.rest |= {f"GET {R}/commits/main": COMMIT, f"GET {R}/commits/{SHA}/discussions": paged(threads)}
    arguments = {**SHOP, "commit_sha": "main", "include": ["notes"], "notes_first": 2}
    first = tools.ok("get_commit", **arguments)
    second = tools.ok("get_commit", **arguments, notes_after=first["page_info"]["end_cursor"])
    notes = [(note["id"], note["discussion_id"]) for note in first["notes"] + second["notes"]]
    assert notes == [(1, "t1"), (2, "t1"), (3, "t1"), (4, "t2")]
    assert second["page_info"]["has_next_page"] is False


def test_list_commits_sends_its_filters(gitlab, tools):
    gitlab.rest[f"GET {R}/commits"] = paged([{"id": SHA, "title": "Fix", "message": "long"}])
    filters = {"author": "Kim", "path": "app", "since": "2026-08-01T09:00:00+09:00", "order": "topo"}
    url = f"{gitlab.base}/acme/shop/-/commits/dev"
    result = tools.ok("list_commits", url=url, **filters, until="2026-09-01", first_parent=True)
    assert result["commits"] == [{"sha": SHA, "title": "Fix"}]
    others = {"ref_name": "dev", "until": "2026-09-01T00:00:00+00:00", "first_parent": "true"}
    assert gitlab.sent("GET").query == {**filters, **others, "page": "1", "per_page": "20"}


def test_a_full_last_page_of_commits_announces_no_other(gitlab, tools):
    def history(request):
        items = paged([{"id": str(n)} for n in range(4)])(request).body
        full = len(items) == int(request.query["per_page"])
        return Answer(items, headers={"X-Next-Page": int(request.query["page"]) + 1 if full else ""})

    gitlab.rest[f"GET {R}/commits"] = history
    cursor = tools.ok("list_commits", **SHOP, first=2)["pageInfo"]["endCursor"]
    assert tools.ok("list_commits", **SHOP, first=2, after=cursor) == {
        "commits": [{"sha": "2"}, {"sha": "3"}],
        "pageInfo": {"hasNextPage": False, "endCursor": None},
    }


def test_stats_and_date_order_come_from_graphql(gitlab, tools):
    assert "not found" in tools.error("list_commits", **SHOP, order="date")
    node = {"sha": SHA, "webUrl": "w", "diffStatsSummary": {"additions": 2, "deletions": 1, "fileCount": 3}}
    gitlab.graph["project"] = {"repository": {"commits": nodes(node, cursor="c2")}}
    result = tools.ok("list_commits", **SHOP, with_stats=True, order="date", path="app", after="c1")
    assert result["commits"][0]["stats"] == {"additions": 2, "deletions": 1, "file_count": 3}
    assert result["pageInfo"]["endCursor"] == "c2"
    assert gitlab.arguments("commits") == {"ref": "HEAD", "path": "app", "order": "DATE", "first": 10, "after": "c1"}


def test_an_older_gitlab_gives_line_counts_and_refuses_date_order(gitlab, tools):
    gitlab.older = True
    gitlab.rest[f"GET {R}/commits"] = paged([COMMIT])
    assert tools.ok("list_commits", **SHOP, ref_name="v1", with_stats=True)["commits"] == [SUMMARY]
    assert gitlab.sent("GET").query == {"ref_name": "v1", "with_stats": "true", "page": "1", "per_page": "10"}
    assert "lacks a feature" in tools.error("list_commits", **SHOP, order="date")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"with_stats": True, "first": 11}, "at most 10"),
        ({"since": "01/02/26"}, "ISO 8601"),
        ({"after": "x"}, "cursor"),
    ],
)
def test_list_commits_refuses_bad_arguments(gitlab, tools, arguments, words):
    assert words in tools.error("list_commits", **SHOP, **arguments)
    assert gitlab.seen == []
