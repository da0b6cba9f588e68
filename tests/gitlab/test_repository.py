import pytest

from tests.gitlab.standin import nodes, paged
from tests.support.service import Answer

P = "/projects/acme%2Fshop"
SHOP = {"project_id": "acme/shop"}
FILE = {**SHOP, "ref": "main", "file_path": "a.txt"}
TIP = {"id": "abc", "title": "Fix", "message": "Fix\n\nLong"}


def serve_file(gitlab, text="one\n", rules=None, **fields):
    def blobs(paths, **_):
        size = str(len((text or "").encode()))
        return nodes({"path": paths[0], "rawSize": size, "rawTextBlob": text, "storedExternally": False, **fields})

    settings = rules and {"exclusionRules": rules}
    gitlab.graph["project"] = {"repository": {"blobs": blobs}, "duoContextExclusionSettings": settings}


def serve_refs(gitlab, **kinds):
    for kind, names in kinds.items():
        gitlab.rest[f"GET {P}/repository/{kind}"] = lambda request, names=names: paged(
            [{"name": name} for name in names if name.startswith(request.query["search"].removeprefix("^"))]
        )(request)


@pytest.mark.parametrize("name", ["add_branch", "create_branch"])
def test_add_branch_creates_it_from_the_ref(gitlab, tools, name):
    gitlab.rest[f"POST {P}/repository/branches"] = Answer({"name": "f/x", "commit": TIP, "can_push": True}, 201)
    result = tools.ok(name, url=f"{gitlab.base}/acme/shop", branch="f/x", ref="main")
    assert result == {"name": "f/x", "commit": {"sha": "abc", "title": "Fix"}}
    assert gitlab.sent("POST").body == {"branch": "f/x", "ref": "main"}


def test_add_branch_passes_on_why_gitlab_refused(gitlab, tools):
    gitlab.rest[f"POST {P}/repository/branches"] = Answer({"message": "Branch already exists"}, 400)
    assert "Branch already exists" in tools.error("add_branch", **SHOP, branch="x", ref="main")
    assert len(gitlab.writes) == 1


def test_list_branches_searches_and_pages(gitlab, tools):
    gitlab.rest[f"GET {P}/repository/branches"] = paged([{"name": name, "commit": TIP} for name in "abc"])
    result = tools.ok("list_branches", id="acme%2Fshop", search="rel", page=2, per_page=1)
    assert [branch["name"] for branch in result["branches"]] == ["b"]
    assert result["pagination"] == {"next_page": 3, "total": 3}
    assert gitlab.sent("GET").query == {"search": "rel", "page": "2", "per_page": "1"}


def test_list_tags_continues_a_search_from_its_cursor(gitlab, tools):
    tags = [{"name": "v2", "commit": TIP, "message": "long"}, {"name": "v1", "commit": None}]
    gitlab.rest[f"GET {P}/repository/tags"] = paged(tags)
    first = tools.ok("list_tags", **SHOP, search="^v", first=1)
    assert first["tags"] == [{"name": "v2", "commit": {"sha": "abc", "title": "Fix"}}]
    assert gitlab.sent("GET").query.items() >= {"search": "^v", "order_by": "updated"}.items()
    second = tools.ok("list_tags", **SHOP, search="^v", after=first["metadata"]["end_cursor"])
    assert second == {"tags": [tags[1]], "metadata": {"has_next_page": False, "end_cursor": None}}


@pytest.mark.parametrize(
    ("state", "expected"), [("released", range(23, 43)), ("upcoming", range(23)), ("all", range(43))]
)
def test_list_releases_fills_every_page_of_a_state(gitlab, tools, state, expected):
    gitlab.rest[f"GET {P}/releases"] = paged([{"tag_name": str(n), "upcoming_release": n < 23} for n in range(43)])
    for page, start in enumerate(range(0, len(expected), 10), 1):
        result = tools.ok("list_releases", **SHOP, state=state, page=page, per_page=10)
        assert [int(each["tag_name"]) for each in result["releases"]] == list(expected[start : start + 10])
        assert result["metadata"] == {"page": page, "per_page": 10, "has_more": start + 10 < len(expected)}


def test_a_release_has_five_links_their_true_count_and_no_notes(gitlab, tools):
    links = [{"name": str(n), "url": "u"} for n in range(7)]
    release = {"tag_name": "v1", "name": "One", "released_at": "2026-01-01"}
    extra = {"description": "notes", "upcoming_release": False, "assets": {"count": 11, "links": links}}
    gitlab.rest[f"GET {P}/releases"] = paged([{"upcoming_release": True}, release | extra])
    assert tools.ok("list_releases", **SHOP)["releases"] == [
        {**release, "upcoming": False, "assets": {"count": 7, "links": links[:5]}}
    ]


def test_the_tree_hands_over_the_token_and_not_the_link(gitlab, tools):
    entry = {"path": "app/a.rb", "type": "blob", "mode": "100644"}
    link = f'<{gitlab.base}/api/v4{P}/repository/tree?page_token=t%2B2>; rel="next"'
    gitlab.rest[f"GET {P}/repository/tree"] = Answer([{**entry, "id": "f00"}], headers={"Link": link})
    result = tools.ok("list_repository_tree", **SHOP, path="/app/", ref="v1", recursive=True, after="t1")
    assert result == {"entries": [entry], "pageInfo": {"hasNextPage": True, "endCursor": "t+2"}}
    paging = {"pagination": "keyset", "per_page": "100", "page_token": "t1"}
    assert gitlab.sent("GET").query == {"ref": "v1", "path": "app", "recursive": "true", **paging}


def test_a_tree_url_lists_the_directory_that_it_names(gitlab, tools):
    serve_refs(gitlab, branches=["f/x"], tags=[])
    gitlab.rest[f"GET {P}/repository/tree"] = []
    result = tools.ok("list_repository_tree", url=f"{gitlab.base}/acme/shop/-/tree/f/x/app")
    assert result["pageInfo"]["hasNextPage"] is False
    assert gitlab.sent("GET", f"{P}/repository/tree").query.items() >= {"ref": "f/x", "path": "app"}.items()


@pytest.mark.parametrize("older", [False, True])
def test_line_windows_add_up_to_the_file(gitlab, tools, older):
    gitlab.older = older
    serve_file(gitlab, text := "하나\r\ntwo\f\u2028\rstill two\n\nlast")
    first = tools.ok("get_repository_file", **FILE, limit=2)
    assert first["metadata"] == {"total_lines": 4, "returned_lines": 2, "truncated": True, "size_bytes": 31}
    assert "offset 2" in first["system_instruction"]
    second = tools.ok("get_repository_file", **FILE, offset=2)
    assert first["content"] + second["content"] == text
    assert "system_instruction" not in second
    assert "has 4 lines" in tools.error("get_repository_file", **FILE, offset=4)


def test_an_empty_file_is_text_and_a_numeric_id_is_resolved(gitlab, tools):
    gitlab.rest["GET /projects/7"] = {"path_with_namespace": "acme/shop"}
    serve_file(gitlab, "")
    result = tools.ok("get_repository_file", **FILE | {"project_id": "7"})
    assert (result["content"], result["metadata"]["truncated"]) == ("", False)
    assert gitlab.arguments("project") == {"fullPath": "acme/shop"}


@pytest.mark.parametrize(
    ("tail", "ref", "path"),
    [
        ("main/app/a.rb#L3", "main", "app/a.rb"),
        ("fix/a/app/a%20b%2525.rb", "fix/a", "app/a b%25.rb"),
        ("fix%2Fa/a.rb", "fix/a", "a.rb"),
        ("fix/a/v1/a.rb", "fix/a/v1", "a.rb"),
        ("fix/a/v1/a.rb?ref_type=heads", "fix/a", "v1/a.rb"),
        ("a" * 40 + "/app/a.rb", "a" * 40, "app/a.rb"),
    ],
)
def test_a_blob_url_is_split_where_its_ref_ends(gitlab, tools, tail, ref, path):
    serve_refs(gitlab, branches=["main", *(f"fix/a-{n}" for n in range(120)), "fix/a"], tags=["fix/a/v1"])
    serve_file(gitlab)
    assert tools.ok("get_repository_file", url=f"{gitlab.base}/acme/shop/-/blob/{tail}")["path"] == path
    asked = gitlab.arguments("blobs")
    assert (asked["ref"], asked["paths"]) == (ref, [path])
    assert asked.get("refType") == ("HEADS" if "ref_type" in tail else None)


@pytest.mark.parametrize(
    ("tail", "others", "words"),
    [
        ("", {}, "/-/blob/<ref>/<path>"),
        ("/-/blob/main", {}, "/-/blob/<ref>/<path>"),
        ("/-/blob/main/a", {"ref": "dev"}, "another ref or path"),
        ("/-/blob/HEAD/a", {"file_path": "b"}, "another ref or path"),
    ],
)
def test_a_url_that_does_not_name_one_file_is_refused(gitlab, tools, tail, others, words):
    assert words in tools.error("get_repository_file", url=f"{gitlab.base}/acme/shop{tail}", **others)
    assert gitlab.seen == []


@pytest.mark.parametrize(
    ("blob", "words"),
    [({"text": None}, "binary"), ({"storedExternally": True}, "Git LFS"), ({"rawSize": "20000000"}, "10 MiB")],
)
def test_only_whole_text_files_are_returned(gitlab, tools, blob, words):
    serve_file(gitlab, **blob)
    assert words in tools.error("get_repository_file", **FILE)


def test_a_missing_project_ref_and_file_are_told_apart(gitlab, tools):
    assert "The project" in tools.error("get_repository_file", **FILE)
    gitlab.graph["project"] = {"repository": {"blobs": nodes()}}
    assert "The ref" in tools.error("get_repository_file", **FILE)
    gitlab.rest[f"GET {P}/repository/commits/main"] = TIP
    assert "There is no file" in tools.error("get_repository_file", **FILE)


def test_duo_exclusions_hide_a_file_and_the_last_rule_decides(gitlab, tools):
    serve_file(gitlab, "s3cret", ["secrets/**", "*.pem", ".env*", "!*.example", "!secrets/README.md"])
    for path in ("secrets/db/key", "/secrets/key", "./secrets/key", "deep/tls.pem", ".env", ".env.example"):
        assert "excludes" in tools.error("get_repository_file", **FILE | {"file_path": path})
    for path in ("secrets/README.md", "secrets/key.example", "app.py"):
        assert tools.ok("get_repository_file", **FILE | {"file_path": path})["content"] == "s3cret"


def test_a_file_is_read_on_ce_whose_schema_has_no_duo_settings(gitlab, tools, monkeypatch):
    serve_file(gitlab)
    execute = gitlab._execute
    refusal = {"errors": [{"message": "Field 'duoContextExclusionSettings' doesn't exist on type 'Project'"}]}
    monkeypatch.setattr(gitlab, "_execute", lambda body: refusal if "duoContext" in body["query"] else execute(body))
    assert tools.ok("get_repository_file", **FILE)["content"] == "one\n"


def test_a_file_is_not_read_when_the_exclusions_cannot_be(gitlab, tools):
    gitlab.graph = Answer({"errors": [{"message": "Timeout on Project.duoContextExclusionSettings"}]})
    assert "Timeout" in tools.error("get_repository_file", **FILE)
    assert len(gitlab.seen) == 1
