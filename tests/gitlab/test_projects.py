import pytest

from tests.gitlab.standin import nodes, paged
from tests.support.service import Answer

PROJECT = {"id": 7, "path_with_namespace": "acme/shop", "visibility": "private", "web_url": "w", "runners_token": "s"}


@pytest.mark.parametrize(
    "target",
    [{"project_id": path} for path in ("acme/shop", "acme%2Fshop", "acme/shop.git")]
    + [{"url": f"/acme/shop{tail}"} for tail in ("", "/", ".git", "#readme", "/-/tree/main?ref_type=heads")],
)
def test_get_project_gives_the_few_fields_that_an_agent_needs(gitlab, tools, target):
    gitlab.rest["GET /projects/acme%2Fshop"] = PROJECT
    target = {name: gitlab.base + value if name == "url" else value for name, value in target.items()}
    assert tools.ok("get_project", **target) == {
        "id": 7,
        "path_with_namespace": "acme/shop",
        "default_branch": None,
        "visibility": "private",
        "web_url": "w",
    }


USER = {"id": 3, "username": "ada", "name": "Ada", "state": "active", "web_url": "w"}
SHOP = {"id": "gid://gitlab/Project/7", "name": "Shop", "fullPath": "acme/shop", "visibility": "public", "webUrl": "w"}


def test_the_version_is_the_instances(gitlab, tools):
    gitlab.rest["GET /metadata"] = {"version": "19.4.0", "revision": "abc", "enterprise": True, "kas": {}}
    assert tools.ok("get_mcp_server_version") == {"version": "19.4.0", "revision": "abc", "enterprise": True}


def test_a_fork_is_sent_as_asked_and_reports_its_progress(gitlab, tools):
    gitlab.rest["POST /projects/up%2Fshop/fork"] = PROJECT | {
        "import_status": "scheduled",
        "forked_from_project": {"path_with_namespace": "up/shop"},
    }
    fields = {"namespace_path": "acme", "name": "Shop", "path": "shop", "description": "d", "visibility": "private"}
    fork = tools.ok("fork_repository", id="up%2Fshop", **fields)
    assert gitlab.sent("POST").body == fields
    assert (fork["id"], fork["import_status"], fork["forked_from"]) == (7, "scheduled", "up/shop")
    assert "runners_token" not in fork


def test_null_for_an_optional_argument_counts_as_absent(gitlab, tools):
    gitlab.rest["POST /projects/7/fork"] = PROJECT
    tools.ok("fork_repository", id="7", namespace_id=4, name=None, visibility=None)
    assert gitlab.sent("POST").body == {"namespace_id": 4}


def test_blank_arguments_leave_a_fork_with_the_originals_values(gitlab, tools):
    gitlab.rest["POST /projects/7/fork"] = PROJECT
    tools.ok("fork_repository", id="7", namespace_id=4, namespace_path="", name="", description="")
    assert gitlab.sent("POST").body == {"namespace_id": 4}


@pytest.mark.parametrize(("status", "advice"), [(409, "already have"), (404, "may not fork"), (403, "Forbidden")])
def test_a_refused_fork_says_why_and_is_not_repeated(gitlab, tools, status, advice):
    gitlab.rest["POST /projects/7/fork"] = Answer({"message": {"name": ["is taken"]}}, status)
    error = tools.error("fork_repository", id="7")
    assert advice in error
    assert "is taken" in error
    assert len(gitlab.writes) == 1


def test_a_fork_has_one_destination(gitlab, tools):
    assert "at most one" in tools.error("fork_repository", id="7", namespace_id=4, namespace_path="acme")
    assert gitlab.seen == []


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ({}, {"minAccessLevel": "GUEST", "archived": "EXCLUDE", "first": 20}),
        (
            {"min_access_level": "owner", "archived": "only", "search": "s", "first": 5, "after": "c1"},
            {"minAccessLevel": "OWNER", "archived": "ONLY", "search": "s", "first": 5, "after": "c1"},
        ),
    ],
)
def test_without_a_group_only_the_users_projects_are_listed(gitlab, tools, arguments, sent):
    gitlab.older = True
    gitlab.graph = {"projects": nodes(SHOP | {"archived": False}, None, cursor="c2")}
    row = {"id": 7, "name": "Shop", "full_path": "acme/shop", "visibility": "public", "archived": False, "web_url": "w"}
    page_info = {"has_next_page": True, "end_cursor": "c2"}
    assert tools.ok("list_projects", **arguments) == {"projects": [row], "page_info": page_info}
    assert gitlab.arguments("projects") == sent


@pytest.mark.parametrize(
    ("archived", "sent"), [("exclude", (False, False)), ("include", (True, False)), ("only", (True, True))]
)
def test_a_groups_projects_include_its_subgroups(gitlab, tools, archived, sent):
    gitlab.rest["GET /groups/4"] = {"full_path": "acme"}
    gitlab.graph = {"group": {"projects": nodes(SHOP)}}
    result = tools.ok("list_projects", group_id="4", archived=archived, search="s", first=2, after="c1")
    assert (result["subgroupsIncluded"], result["projects"][0]["id"]) == (True, 7)
    assert gitlab.arguments("group") == {"fullPath": "acme"}
    asked = gitlab.arguments("projects")
    assert (asked["includeArchived"], asked.get("archivedOnly", False)) == sent
    assert (asked["includeSubgroups"], asked["search"], asked["first"], asked["after"]) == (True, "s", 2, "c1")


@pytest.mark.parametrize(
    ("narrower", "sent"),
    [
        ({"visibility": "public"}, {"visibilityLevel": "public"}),
        ({"min_access_level": "planner"}, {"minAccessLevel": "PLANNER"}),
    ],
)
def test_a_filter_that_leaves_subgroups_out_says_so(gitlab, tools, narrower, sent):
    gitlab.graph = {"projects": nodes(SHOP)}
    assert tools.ok("list_projects", group_id="acme%2Fweb", **narrower)["subgroupsIncluded"] is False
    always = {"namespacePath": "acme/web", "archived": "EXCLUDE", "first": 20}
    assert gitlab.arguments("projects") == always | sent


@pytest.mark.parametrize("narrower", [{}, {"visibility": "public"}])
def test_an_unknown_group_is_told_from_an_empty_one(gitlab, tools, narrower):
    gitlab.graph = {"projects": nodes()}
    assert "not found" in tools.error("list_projects", group_id="acme", **narrower).lower()
    gitlab.graph["group"], gitlab.rest["GET /groups/acme"] = {"projects": nodes()}, {"full_path": "acme"}
    assert tools.ok("list_projects", group_id="acme", **narrower)["projects"] == []


@pytest.mark.parametrize(
    ("arguments", "path", "reach"),
    [
        ({}, "/groups", {"all_available": "false", "top_level_only": "true"}),
        ({"include_subgroups": True}, "/groups", {"all_available": "false", "top_level_only": "false"}),
        ({"group_id": "a/b"}, "/groups/a%2Fb/subgroups", {"all_available": "true"}),
        ({"group_id": "4", "include_subgroups": True}, "/groups/4/descendant_groups", {"all_available": "true"}),
    ],
)
def test_groups_are_listed_at_the_depth_asked_for(gitlab, tools, arguments, path, reach):
    group = {"id": 5, "name": "C", "full_path": "a/b/c", "parent_id": 4, "visibility": "public", "web_url": "w"}
    gitlab.rest[f"GET {path}"] = paged([group | {"avatar_url": "a"}])
    filters = {"search": "c", "visibility": "public"}
    assert tools.ok("list_groups", **arguments, **filters)["groups"] == [group]
    assert gitlab.sent("GET").query == {"active": "true", "page": "1", "per_page": "20"} | filters | reach


def test_a_cursor_of_groups_survives_a_change_of_page_size(gitlab, tools):
    gitlab.rest["GET /groups"] = paged([{"id": number} for number in range(5)])
    first = tools.ok("list_groups", first=2)
    rest = tools.ok("list_groups", first=3, after=first["page_info"]["end_cursor"])
    assert [group["id"] for group in first["groups"] + rest["groups"]] == [0, 1, 2, 3, 4]
    assert rest["page_info"] == {"has_next_page": False, "end_cursor": None}


@pytest.mark.parametrize(
    ("inherited", "relations"),
    [({}, ["DIRECT"]), ({"include_inherited": True}, ["DIRECT", "INHERITED", "DESCENDANTS"])],
)
def test_members_come_with_their_roles_and_without_invitations(gitlab, tools, inherited, relations):
    role = {"__typename": "ProjectMember", "accessLevel": {"integerValue": 40, "humanAccess": "Maintainer"}}
    ada = role | {"expiresAt": "2030-01-01", "user": USER | {"id": "gid://gitlab/User/3"}}
    gitlab.rest["GET /projects/7"] = PROJECT
    gitlab.graph = {"project": {"projectMembers": nodes(role, ada, cursor="c2")}}
    result = tools.ok("list_project_members", project_id="7", query="ad", first=2, after="c1", **inherited)
    row = {"id": 3, "username": "ada", "name": "Ada", "access_level": 40, "access_level_name": "Maintainer"}
    assert result["members"] == [row | {"expires_at": "2030-01-01"}]
    assert result["metadata"] == {"has_next_page": True, "end_cursor": "c2"}
    assert gitlab.arguments("project") == {"fullPath": "acme/shop"}
    assert gitlab.arguments("projectMembers") == {"relations": relations, "search": "ad", "first": 2, "after": "c1"}


@pytest.mark.parametrize(("project", "said"), [(None, "not found"), ({}, "may not see this project's members")])
def test_members_that_cannot_be_read_are_not_an_empty_list(gitlab, tools, project, said):
    gitlab.graph = {"project": project}
    assert said in tools.error("list_project_members", project_id="acme/shop")


@pytest.mark.parametrize(
    ("arguments", "path", "query"),
    [({"me": True}, "/user", {}), ({"id": 3}, "/users/3", {}), ({"username": "@ada"}, "/users", {"username": "ada"})],
)
def test_a_user_is_found_in_three_ways(gitlab, tools, arguments, path, query):
    user = USER | {"email": "private"}
    gitlab.rest[f"GET {path}"] = [user] if query else user
    assert tools.ok("get_user", **arguments) == USER
    assert gitlab.sent("GET").query == query


@pytest.mark.parametrize("username", ["nobody", "@", " "])
def test_an_unknown_or_blank_username_finds_nobody(gitlab, tools, username):
    gitlab.rest["GET /users"] = lambda request: [] if request.query["username"] else [USER]
    assert "not found" in tools.error("get_user", username=username)


@pytest.mark.parametrize(
    ("arguments", "said"), [({}, "exactly one"), ({"id": 3, "me": True}, "exactly one"), ({"me": False}, "me must be")]
)
def test_a_user_is_named_in_exactly_one_way(gitlab, tools, arguments, said):
    assert said in tools.error("get_user", **arguments)
    assert gitlab.seen == []


def test_a_fork_says_that_gitlab_lowered_its_visibility(gitlab, tools):
    gitlab.rest["POST /projects/7/fork"] = {"id": 8, "visibility": "private"}
    assert 'it is "private"' in tools.ok("fork_repository", id="7", visibility="public")["warnings"][0]
