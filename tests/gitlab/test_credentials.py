"""A token in a file, and the renewal of an OAuth token."""

import asyncio
import json
import threading

import pytest

from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.instance import Instance, SettingError
from tests.gitlab.merge_request import TARGET, serve
from tests.gitlab.running import Tools
from tests.gitlab.standin import TOKEN
from tests.support.service import Answer

CLIENT = {"GITLAB_OAUTH_CLIENT_ID": "app", "GITLAB_OAUTH_CLIENT_SECRET": "app-secret"}


@pytest.fixture
def renewals(gitlab):
    """As in GitLab, a renewal ends both the access token and the refresh token."""
    done = []

    def renew(form):
        client = {"client_id": "app", "client_secret": "app-secret"}
        if form != {"grant_type": "refresh_token", "refresh_token": f"refresh-{len(done)}", **client}:
            return Answer({"error": "invalid_grant"}, 400)
        done.append(form)
        gitlab.token = f"access-{len(done)}"
        return Answer({"access_token": gitlab.token, "refresh_token": f"refresh-{len(done)}", "expires_in": 7200})

    gitlab.oauth = renew
    gitlab.rest["GET /user"] = {"id": 1}
    return done


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "token.json"
    path.write_text(json.dumps({"access_token": TOKEN, "refresh_token": "refresh-0", "token_type": "bearer"}))
    return path


def run(gitlab, file, work):
    async def main():
        client = GitLab(
            Instance.from_environment({"GITLAB_URL": gitlab.base, "GITLAB_TOKEN_FILE": str(file), **CLIENT})
        )
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(main())


def test_an_expired_token_is_renewed_for_either_api_and_outlives_a_restart(gitlab, renewals, file, lab):
    tools = Tools(gitlab.base, token="", GITLAB_TOKEN_FILE=str(file), **CLIENT)
    lab.callback(tools.close)
    serve(gitlab)
    gitlab.rest["POST /projects/7/repository/branches"] = {"name": "b"}
    gitlab.expired.add(gitlab.token)
    tools.ok("get_merge_request", **TARGET)
    gitlab.expired.add(gitlab.token)
    tools.ok("add_branch", project_id="7", branch="b", ref="main")
    assert (len(renewals), len(gitlab.requests), file.stat().st_mode & 0o777) == (2, 1, 0o600)
    gitlab.rest["GET /projects/7"] = Answer({"message": "bad access-2"}, 400)
    assert "bad [token]" in tools.error("get_project", project_id="7")
    assert [secret for secret in ("access-", "refresh-", "app-secret") if secret in tools.output] == []
    gitlab.expired.add(gitlab.token)
    assert run(gitlab, file, lambda client: client.get("/user")) == {"id": 1}


def test_calls_in_flight_share_one_renewal(gitlab, renewals, file):
    gitlab.expired.add(TOKEN)
    users = run(gitlab, file, lambda client: asyncio.gather(*(client.get("/user") for _ in range(10))))
    assert (users, len([seen for seen in gitlab.seen if "oauth" in seen.path])) == ([{"id": 1}] * 10, 1)


def test_a_cancelled_call_does_not_lose_the_new_refresh_token(gitlab, renewals, file):
    renew, asked, cancelled = gitlab.oauth, threading.Event(), threading.Event()
    gitlab.oauth = lambda form: (asked.set(), cancelled.wait(20), renew(form))[-1]
    gitlab.expired.add(TOKEN)

    async def give_up(client):
        call = asyncio.create_task(client.get("/user"))
        await asyncio.to_thread(asked.wait, 20)
        call.cancel()
        cancelled.set()

    run(gitlab, file, give_up)
    assert json.loads(file.read_text())["refresh_token"] == "refresh-1"


def test_a_401_that_is_not_about_the_token_renews_and_repeats_nothing(gitlab, renewals, file):
    path = "/projects/7/merge_requests/1/approve"
    gitlab.rest[f"POST {path}"] = Answer({"message": "401 Unauthorized"}, 401)
    with pytest.raises(ToolError):
        run(gitlab, file, lambda client: client.write("POST", path))
    assert len(gitlab.seen) == 1


def test_a_refused_renewal_leaves_the_file_and_asks_for_the_operator(gitlab, renewals, file):
    renewals.append("by another program")
    gitlab.expired.add(TOKEN)
    with pytest.raises(ToolError, match="operator"):
        run(gitlab, file, lambda client: client.get("/user"))
    assert json.loads(file.read_text())["refresh_token"] == "refresh-0"


def test_a_token_that_another_program_rotates_is_read_again(gitlab, renewals, file):
    file.write_text(f"{TOKEN}\n")

    async def rotate(client):
        gitlab.token = "rotated"
        file.write_text("rotated\n")
        return await client.get("/user")

    assert run(gitlab, file, rotate) == {"id": 1}


@pytest.mark.parametrize(
    ("content", "named"),
    [("", "neither"), ('{"secret', "neither"), ('{"access_token": "a", "refresh_token": "secret"}', "CLIENT_ID")],
)
def test_an_unusable_file_is_named_and_not_shown(file, content, named):
    file.write_text(content)
    with pytest.raises(SettingError, match=named) as raised:
        Instance.from_environment({"GITLAB_URL": "http://127.0.0.1:1", "GITLAB_TOKEN_FILE": str(file)})
    assert "secret" not in str(raised.value)
