"""What every tool has in common: addresses, errors, redirects and the token."""

import pytest

from tests.gitlab.standin import TOKEN
from tests.support.service import Answer

SHOP = "GET /projects/acme%2Fshop"
RENAME = {"id": "7", "pipeline_id": 3, "name": "nightly"}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer({"message": "404 Project Not Found"}, 404), ["Not found", "404 Project Not Found"]),
        (Answer({"error": "insufficient_scope"}, 403), ["Forbidden", "insufficient_scope"]),
        (Answer({"message": "401 Unauthorized"}, 401), ["token", "operator"]),
        (Answer({"message": {"name": ["이미 있습니다"]}}, 400), ["name", "이미 있습니다"]),
        (Answer("Retry later\n", 429, "text/plain", {"Retry-After": "17"}), ["rate limit", "Retry in 17 s"]),
        (Answer({"message": {"error": "too many times"}}, 429), ["rate limit", "Retry in about 60 s"]),
        (Answer("<html>Oops</html>", 500, "text/html"), ["HTTP 500"]),
        (Answer("<html>Sign in</html>", 200, "text/html"), ["not JSON", "GITLAB_URL"]),
    ],
)
def test_failure_says_what_to_do(gitlab, tools, answer, words):
    gitlab.rest[SHOP] = answer
    text = tools.error("get_project", project_id="acme/shop")
    assert [word for word in words if word not in text] == []
    assert "<html>" not in text


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Field 'members' doesn't exist on type 'Project'", "lacks a feature"),
        ("This endpoint has been requested too many times. Try again later.", "Retry in"),
        ("Query has complexity of 300", "complexity of 300"),
    ],
)
def test_graphql_error_inside_a_200_is_an_error(gitlab, tools, message, words):
    gitlab.graph = Answer({"errors": [{"message": message}], "data": None})
    assert words in tools.error("list_project_members", project_id="acme/shop")


@pytest.mark.parametrize("failure", [None, Answer("", 503)], ids=["dropped", "503"])
def test_write_is_never_repeated(gitlab, tools, failure):
    gitlab.rest = {SHOP: {"id": 7}, "PUT /projects/7/pipelines/3/metadata": failure}
    tools.ok("get_project", project_id="acme/shop")  # leaves a kept-alive connection, which is what clients retry on
    assert "outcome is unknown" in tools.error("manage_pipeline", **RENAME)
    assert len(gitlab.writes) == 1


def test_server_error_says_whether_a_write_had_been_sent(gitlab, tools):
    gitlab.rest = dict.fromkeys(["GET /users", "PUT /projects/7/merge_requests/1"], Answer("", 500))
    target = {"project_id": "7", "merge_request_iid": 1}
    assert "HTTP 500. The outcome is unknown" in tools.error("save_merge_request", **target, title="T")
    assert "HTTP 500. Nothing was changed" in tools.error("save_merge_request", **target, assignees=["ann"])


def test_an_outage_is_explained_at_first_and_then_counts_for_the_breaker(gitlab, tools):
    def call():
        return tools.error("get_user", me=True), tools.events("tool_call")[-1]["outcome"]

    for _ in range(2):
        gitlab.rest["GET /user"] = {"id": 1}
        tools.ok("get_user", me=True)
        gitlab.rest["GET /user"] = Answer("", 503, headers={"Retry-After": "30"})
        for _ in range(3):
            assert "HTTP 503, and asks for a wait of 30 s. Nothing was changed" in call()[0]
        assert call()[1] == "unavailable"
    assert "HTTP 503" in tools.events("gitlab_failed")[-1]["error"]


def test_a_write_that_was_not_sent_never_has_an_unknown_outcome(gitlab, tools):
    gitlab.rest["GET /users"] = Answer("", 502)
    for _ in range(5):
        text = tools.error("save_merge_request", project_id="7", merge_request_iid=1, assignees=["ann"])
        assert "HTTP 502. Nothing was changed" in text


@pytest.mark.parametrize("status", [401, 403])
def test_gitlabs_refusal_is_not_taken_for_a_refusal_of_the_gateways_key(gitlab, tools, status):
    gitlab.rest[SHOP] = Answer({"message": "no"}, status)
    assert "HTTP 422" in tools.error("get_project", project_id="acme/shop")
    assert tools.events("tool_call")[-1]["outcome"] == "tool_error"


@pytest.mark.parametrize(
    ("payload", "message", "unknown"),
    [({"errors": []}, "Oops", True), (None, "Timeout on Pipeline.id", True), (None, "Not allowed", False)],
)
def test_mutation_that_may_have_run_is_not_reported_as_refused(gitlab, tools, payload, message, unknown):
    gitlab.graph = Answer({"errors": [{"message": message}], "data": {"pipelineRetry": payload}})
    text = tools.error("save_pipeline", pipeline_id=3, action="retry")
    assert (message in text, "outcome is unknown" in text, "refused" in text) == (True, unknown, not unknown)


def test_moved_project_is_followed_for_a_read_only(gitlab, tools):
    moved = Answer("", 301, headers={"Location": f"{gitlab.base}/api/v4/projects/8"})
    gitlab.rest = {SHOP: moved, "GET /projects/8": {"id": 8}, "PUT /projects/7/pipelines/3/metadata": moved}
    assert tools.ok("get_project", project_id="acme/shop")["id"] == 8
    assert "redirect" in tools.error("manage_pipeline", **RENAME)
    assert len(gitlab.requests) == 3


def test_token_never_goes_to_another_origin(gitlab, tools, lab):
    other = lab.service()
    gitlab.rest[SHOP] = Answer("", 302, headers={"Location": f"{other.url}/gitlab/api/v4/projects/8"})
    assert "redirect" in tools.error("get_project", project_id="acme/shop")
    assert "instance" in tools.error("get_project", url=f"{other.url}/gitlab/acme/shop")
    assert other.seen == []


def test_redirect_loop_ends(gitlab, tools):
    gitlab.rest[SHOP] = Answer("", 301, headers={"Location": "acme%2Fshop"})
    assert "redirect" in tools.error("get_project", project_id="acme/shop")
    assert len(gitlab.requests) == 4


def test_token_is_in_no_reply_and_no_log(gitlab, tools):
    gitlab.rest[SHOP] = Answer({"message": f"bad token {TOKEN}"}, 401)
    assert TOKEN not in tools.error("get_project", project_id="acme/shop")
    assert TOKEN not in tools.output


@pytest.mark.parametrize("project_id", ["..", "acme/../admin", "%2E%2E", "/"])
def test_path_cannot_leave_its_segment(gitlab, tools, project_id):
    assert "not a valid" in tools.error("get_project", project_id=project_id)
    assert gitlab.seen == []


@pytest.mark.parametrize("url", ["{origin}/gitlab-org/x", "{base}", "{base}/groups/acme", "acme/shop", "http://["])
def test_url_that_names_no_project_of_the_instance_is_refused(gitlab, tools, url):
    assert "url" in tools.error("get_project", url=url.format(origin=gitlab.url, base=gitlab.base))
    assert gitlab.seen == []


def test_rule_between_parameters_is_named_and_an_empty_string_is_absent(gitlab, tools):
    assert "exactly one of url and project_id" in tools.error("get_project")
    assert "exactly one of url and project_id" in tools.error("get_project", url=gitlab.base, project_id="7")
    gitlab.rest[SHOP] = {"id": 7}
    assert tools.ok("get_project", url="", project_id="acme/shop")["id"] == 7
