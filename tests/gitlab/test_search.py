import pytest

from tests.gitlab.standin import paged
from tests.support.service import Answer

PAGE = {"page": "1", "per_page": "20"}
SEMANTIC = {"scope": "code", "q": "how are prices rounded?", "project_id": "acme/shop"}


@pytest.mark.parametrize(
    ("level", "path"),
    [
        ({}, "/search"),
        ({"group_id": "acme/web"}, "/groups/acme%2Fweb/search"),
        ({"project_id": "acme%2Fshop"}, "/projects/acme%2Fshop/search"),
        ({"project_id": "7", "group_id": "4"}, "/projects/7/search"),
    ],
)
def test_search_runs_at_the_narrowest_level_and_sends_no_filter_of_its_own(gitlab, tools, level, path):
    gitlab.rest[f"GET {path}"] = paged([{"iid": number} for number in range(21)])
    result = tools.ok("search", scope="issues", search="c++ & more", **level)
    assert (len(result["results"]), result["pagination"]) == (20, {"next_page": 2, "total": 21})
    assert gitlab.sent("GET").query == {"scope": "issues", "search": "c++ & more"} | PAGE


@pytest.mark.parametrize(
    ("scope", "needed"),
    [
        ("blobs", {"project_id": 7, "path": "a.py", "ref": "main", "startline": 3, "data": "x"}),
        ("wiki_blobs", {"path": "home.md", "data": "x"}),
        ("issues", {"iid": 1, "project_id": 7, "title": "t", "state": "opened"}),
        ("work_items", {"iid": 1, "title": "t", "web_url": "w"}),
        ("merge_requests", {"iid": 1, "project_id": 7, "source_branch": "b"}),
        ("commits", {"id": "abc", "project_id": 7, "title": "t"}),
        ("milestones", {"id": 9, "title": "t", "due_date": None}),
        ("notes", {"noteable_type": "Issue", "noteable_iid": 1, "body": "x"}),
        ("projects", {"id": 7, "path_with_namespace": "acme/shop", "description": None}),
        ("snippet_titles", {"id": 2, "title": "t", "web_url": "w"}),
        ("users", {"id": 3, "username": "ada"}),
    ],
)
def test_each_scope_keeps_what_leads_to_the_result(gitlab, tools, scope, needed):
    gitlab.rest["GET /search"] = [needed | {"_links": {}, "avatar_url": "a"}]
    assert tools.ok("search", scope=scope, search="x")["results"] == [needed]


@pytest.mark.parametrize(
    ("scope", "sent"),
    [
        ("work_items", {"state": "opened", "fields[]": ["title"], "confidential": "false"}),
        ("merge_requests", {"state": "opened", "fields[]": ["title"]}),
        ("projects", {}),
    ],
)
def test_a_filter_is_sent_only_with_a_scope_that_has_it(gitlab, tools, scope, sent):
    gitlab.rest["GET /search"] = []
    tools.ok(
        "search", scope=scope, search="x", state="opened", fields=["title"], confidential=False, page=3, per_page=5
    )
    assert gitlab.sent("GET").query == {"scope": scope, "search": "x", "page": "3", "per_page": "5"} | sent


@pytest.mark.parametrize(("order", "sort"), [({"order_by": "created_at"}, "desc"), ({"sort": "asc"}, "asc")])
def test_an_order_is_sent_with_both_its_halves(gitlab, tools, order, sort):
    gitlab.rest["GET /search"] = []
    tools.ok("search", scope="issues", search="x", **order)
    assert gitlab.sent("GET").query == {"scope": "issues", "search": "x", "order_by": "created_at", "sort": sort} | PAGE


@pytest.mark.parametrize(
    ("scope", "level"), [("projects", "project_id"), ("snippet_titles", "project_id"), ("snippet_titles", "group_id")]
)
def test_a_scope_that_the_level_lacks_is_refused(gitlab, tools, scope, level):
    assert f"only when scope is not {scope}" in tools.error("search", scope=scope, search="x", **{level: "7"})
    assert gitlab.seen == []


def test_a_huge_match_is_cut_and_marked(gitlab, tools):
    gitlab.rest["GET /projects/7/search"] = [{"data": "x" * 100_000}]
    result = tools.ok("search", scope="blobs", search="x", project_id="7")
    assert result["results"] == [{"data": "x" * 2000, "truncated": True}]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Answer({"message": "Scope supported only with advanced search"}, 400), "only with advanced search"),
        (Answer({"message": {"error": "too many times"}}, 429, headers={"Retry-After": "17"}), "17 s"),
    ],
)
def test_a_refused_search_says_why(gitlab, tools, answer, said):
    gitlab.rest["GET /search"] = answer
    assert said in tools.error("search", scope="blobs", search="x")


@pytest.mark.parametrize(
    ("is_project", "kind", "reach"), [(True, "projects", {}), (False, "groups", {"include_descendant_groups": "true"})]
)
def test_labels_are_found_in_a_project_or_all_through_a_group(gitlab, tools, is_project, kind, reach):
    label = {"id": 1, "description": None, "color": "#f00"}
    gitlab.rest[f"GET /{kind}/a%2Fb/labels"] = [label | {"name": "bug", "subscribed": False}]
    result = tools.ok("search_labels", full_path="a/b", is_project=is_project, search="bu")
    assert result == {"labels": [label | {"title": "bug"}], "truncated": False}
    assert gitlab.sent("GET").query == {"search": "bu", "page": "1", "per_page": "100"} | reach


@pytest.mark.parametrize(("count", "truncated"), [(101, False), (500, False), (501, True)])
def test_labels_are_gathered_from_pages_up_to_a_bound(gitlab, tools, count, truncated):
    gitlab.rest["GET /projects/a%2Fb/labels"] = paged([{"id": number} for number in range(count)])
    result = tools.ok("search_labels", full_path="a/b", is_project=True)
    assert result == {"labels": [{"id": number} for number in range(min(count, 500))], "truncated": truncated}


@pytest.mark.parametrize("kind", ["project", "group"])
def test_wiki_pages_are_paginated_although_gitlab_sends_them_all(gitlab, tools, kind):
    pages = [{"title": f"T{number}", "slug": f"t{number}", "format": "markdown"} for number in range(23)]
    gitlab.rest[f"GET /{kind}s/a%2Fb/wikis"] = [page | {"wiki_page_meta_id": 1} for page in pages]
    first = tools.ok("list_wiki_pages", **{f"{kind}_id": "a/b"})
    rest = tools.ok("list_wiki_pages", first=3, after=first["page_info"]["end_cursor"], **{f"{kind}_id": "a/b"})
    assert first["wiki_pages"] == pages[:20]
    assert rest == {"wiki_pages": pages[20:], "page_info": {"has_next_page": False, "end_cursor": None}}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "exactly one"),
        ({"project_id": "7", "group_id": "4"}, "exactly one"),
        ({"project_id": "7", "after": "junk"}, "cursor"),
        ({"group_id": "4"}, "Not found"),
    ],
)
def test_a_wiki_that_cannot_be_listed_says_why(tools, arguments, said):
    assert said in tools.error("list_wiki_pages", **arguments)


@pytest.mark.parametrize("name", ["semantic_search", "semantic_code_search"])
def test_semantic_search_gives_ranges_by_file(gitlab, tools, name):
    file = {"path": "a.py", "score": 0.9, "snippet_ranges": [{"start_line": 1, "end_line": 2, "content": "x"}]}
    found = {"confidence": "high", "results": [file | {"blob_id": "b"}]}
    gitlab.rest["GET /projects/acme%2Fshop/search/semantic"] = found
    assert tools.ok(name, **SEMANTIC, directory_path="a..b/", limit=5) == {"confidence": "high", "results": [file]}
    assert gitlab.sent("GET").query == {"q": SEMANTIC["q"], "directory_path": "a..b/", "knn": "64", "limit": "5"}


def test_semantic_search_with_null_results_finds_nothing(gitlab, tools):
    gitlab.rest["GET /projects/acme%2Fshop/search/semantic"] = {"results": None}
    assert tools.ok("semantic_search", **SEMANTIC) == {"results": []}


@pytest.mark.parametrize("directory", ["/app", "..", "app/../lib"])
def test_semantic_search_takes_only_a_relative_directory(gitlab, tools, directory):
    assert "must be relative" in tools.error("semantic_search", **SEMANTIC, directory_path=directory)
    assert gitlab.seen == []


@pytest.mark.parametrize(("status", "advised"), [(404, True), (422, True), (429, False)])
def test_semantic_search_that_is_unavailable_points_to_keyword_search(gitlab, tools, status, advised):
    gitlab.rest["GET /projects/acme%2Fshop/search/semantic"] = Answer({"message": "the reason"}, status)
    error = tools.error("semantic_search", **SEMANTIC)
    assert "the reason" in error
    assert ("scope blobs" in error) is advised
