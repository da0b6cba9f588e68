"""No credential of Gitea's reaches a model unasked, and no honest data is taken for one."""

from tests.applications.agent import Agent, text_of

GIVE_OUT_A_TOKEN = {f"{owner}GetRunnerRegistrationToken" for owner in ("admin", "org", "repo", "user")}


def test_reads_that_give_out_a_token_are_not_published_by_default(lab, gitea, issuer):
    writer = Agent(lab, lab.gateway(gitea.bundle(), **issuer.settings()).url, "writer")
    published = set(writer.tools())
    assert published & {*GIVE_OUT_A_TOKEN, "repoListHooks"} == set()
    # These are about secrets and keys too, but return only names or public keys.
    assert {"issueListIssues", "repoListActionsSecrets", "userCurrentListKeys", "getSigningKey"} <= published


def test_read_that_gives_out_a_token_works_once_it_is_included(lab, gitea, issuer):
    gateway = lab.gateway(gitea.bundle(include=["userGetRunnerRegistrationToken"]), **issuer.settings())
    token = Agent(lab, gateway.url, "writer").do("userGetRunnerRegistrationToken")
    assert token == gitea.get("/user/actions/runners/registration-token", sudo="writer")


def test_configured_values_that_are_no_credentials_stay_in_a_reply(lab, gitea, issuer):
    gitea.post("/admin/users/writer/repos", name="ENGINEERING2")
    bundle = gitea.bundle(overrides={"repoGet": {"fixedArguments": {"repo": "ENGINEERING2"}}})
    bundle["headers"] |= {"X-Auth-Email": "writer@example.com", "X-Space-Key": "ENGINEERING2"}
    writer = Agent(lab, lab.gateway(bundle, **issuer.settings()).url, "writer")
    repository = writer.do("repoGet", owner="writer")
    assert (repository["name"], repository["owner"]["email"]) == ("ENGINEERING2", "writer@example.com")
    assert repository == gitea.get("/repos/writer/ENGINEERING2", sudo="writer")


def test_gateways_token_is_hidden_in_a_reply_that_says_so(lab, gitea, issuer):
    gitea.post("/admin/users/writer/repos", name="incidents")
    gitea.post("/repos/writer/incidents/issues", title="로그", body=f"요청에 {gitea.admin_token} 토큰을 썼습니다.")
    writer = Agent(lab, lab.gateway(gitea.bundle(), **issuer.settings()).url, "writer")
    result = writer.call("issueGetIssue", owner="writer", repo="incidents", index=1)
    issue, note = result.content
    assert "요청에 [secret] 토큰을 썼습니다." in issue.text
    assert "[secret]" in note.text
    assert gitea.admin_token not in text_of(result)
