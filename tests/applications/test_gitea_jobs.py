"""Users do whole jobs in Gitea through the gateway, and each effect is checked at Gitea itself."""

import base64
import itertools
import json
import random
import re

import httpx
import pytest

from tests.applications.agent import Agent, text_of
from tests.support.waiting import eventually

TEXT = "# 배포 안내\n\n금요일에는 배포하지 않습니다.\n"
TITLES = [f"결제 오류 {number}번" for number in range(1, 65)]
TITLES[40] = "환불이 두 번 처리됩니다"
NUMBERS = itertools.count()


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def gateway(module_lab, gitea, issuer):
    return module_lab.gateway(gitea.bundle(include=["*"], exclude=["tag:admin"]), **issuer.settings())


@pytest.fixture(scope="module")
def writer(module_lab, gateway):
    return Agent(module_lab, gateway.url, "writer")


@pytest.fixture(scope="module")
def reviewer(module_lab, gateway):
    """This user's client speaks the older protocol, with its handshake."""
    return Agent(module_lab, gateway.url, "reviewer", mode="legacy")


def new_repository(agent):
    """The arguments that name a new private repository of this user."""
    name = f"handbook-{next(NUMBERS)}"
    agent.do("createCurrentUserRepo", name=name, description="운영 안내서", private=True, auto_init=True)
    return {"owner": agent.login, "repo": name}


def path_of(repository):
    return "/repos/{owner}/{repo}".format(**repository)


@pytest.fixture
def repository(writer):
    return new_repository(writer)


@pytest.fixture(scope="module")
def tracker(writer):
    """A repository with an issue for each of TITLES."""
    repository = new_repository(writer)
    for title in TITLES:
        writer.do("issueCreateIssue", **repository, title=title, body="고객이 알려 주었습니다.")
    return repository


def test_repository_belongs_to_its_creator_and_is_closed_to_others(gitea, repository, reviewer):
    stored = gitea.get(path_of(repository))
    assert (stored["owner"]["login"], stored["description"], stored["private"]) == ("writer", "운영 안내서", True)
    refusal = reviewer.call("repoGet", **repository)
    assert refusal.is_error
    assert "404" in text_of(refusal)


def test_file_is_committed_as_the_user_and_read_back(gitea, writer, repository):
    file = {**repository, "filepath": "docs/배포 안내.md"}
    writer.do("repoCreateFile", **file, content=encoded(TEXT.encode()), message="안내를 추가")
    assert gitea.api.get(f"{path_of(repository)}/raw/{file['filepath']}").text == TEXT
    commit = gitea.get(f"{path_of(repository)}/commits")[0]
    assert (commit["author"]["login"], commit["commit"]["message"]) == ("writer", "안내를 추가\n")
    assert writer.call("repoGetRawFile", **file).content[0].text == TEXT


def test_binary_file_comes_back_byte_for_byte(writer, repository):
    file, data = {**repository, "filepath": "dump.bin"}, random.Random(1).randbytes(100_000)
    writer.do("repoCreateFile", **file, content=encoded(data))
    assert base64.b64decode(writer.call("repoGetRawFile", **file).content[0].resource.blob) == data


def test_attachment_is_uploaded_and_read_back(gitea, writer, repository):
    data = b"%PDF-1.7\n" + random.Random(2).randbytes(300_000)
    issue = {**repository, "index": writer.do("issueCreateIssue", **repository, title="영수증")["number"]}
    upload = writer.do("issueCreateIssueAttachment", **issue, name="영수증 1월.pdf", attachment=encoded(data))
    attachment = writer.do("issueGetIssueAttachment", **issue, attachment_id=upload["id"])
    assert (attachment["name"], attachment["size"]) == ("영수증 1월.pdf", len(data))
    # Gitea's API has no operation that returns an attachment's bytes. It gives this link instead.
    assert gitea.api.get(attachment["browser_download_url"]).content == data


def test_issues_are_stored_with_their_korean_text_and_their_author(gitea, tracker):
    issues = [issue for page in (1, 2) for issue in gitea.get(f"{path_of(tracker)}/issues", page=page, limit=50)]
    assert {issue["number"]: issue["title"] for issue in issues} == dict(enumerate(TITLES, 1))
    assert {(issue["user"]["login"], issue["body"]) for issue in issues} == {("writer", "고객이 알려 주었습니다.")}


def test_issue_is_found_by_a_korean_word(writer, tracker):
    [found] = writer.do("issueListIssues", **tracker, q="환불")
    assert (found["number"], found["title"]) == (41, TITLES[40])


def test_issues_are_paged_to_the_end_by_what_each_result_says(gitea, writer, tracker):
    pages, paging = [], {"limit": 25}
    while paging and len(pages) < 10:
        issues, headers = writer.call("issueListIssues", **tracker, **paging).content
        pages.append(json.loads(issues.text))
        assert "X-Total-Count: 64" in headers.text.splitlines()
        assert gitea.url not in headers.text
        link = re.search(r'<([^>]*)>; rel="next"', headers.text)
        paging = link and {name: int(value) for name, value in httpx.URL(link[1]).params.items()}
    assert [len(page) for page in pages] == [25, 25, 14]
    assert sorted(issue["title"] for page in pages for issue in page) == sorted(TITLES)


def test_call_on_a_renamed_repository_is_told_where_it_has_moved(gitea, writer, repository):
    renamed = repository | {"repo": f"{repository['repo']}-renamed"}
    writer.do("repoEdit", **repository, name=renamed["repo"])
    read = writer.call("repoGet", **repository)
    write = writer.call("issueCreateIssue", **repository, title="옛 이름으로")
    for result, rest in ((read, ""), (write, "/issues")):
        assert result.is_error
        assert f'Location: "/api/v1{path_of(renamed)}{rest}"' in text_of(result).splitlines()
        assert "not carried out" in text_of(result)
        assert "unknown" not in text_of(result)
    assert gitea.get(f"{path_of(renamed)}/issues") == []
    assert writer.do("issueCreateIssue", **renamed, title="새 이름으로")["number"] == 1


def test_pull_request_is_opened_by_one_user_and_merged_by_another(gitea, writer, reviewer, repository):
    assert not writer.call("repoAddCollaborator", **repository, collaborator="reviewer", permission="write").is_error
    writer.do("repoCreateFile", **repository, filepath="rules.md", content=encoded(TEXT.encode()), new_branch="규칙")
    number = writer.do("repoCreatePullRequest", **repository, title="배포 규칙", head="규칙", base="main")["number"]
    pull = {**repository, "index": number}
    # Gitea looks for conflicts in the background, and merges nothing until it has finished.
    eventually(lambda: reviewer.do("repoGetPullRequest", **pull)["mergeable"])
    assert "+금요일에는" in text_of(reviewer.call("repoDownloadPullDiffOrPatch", **pull, diffType="diff"))
    reviewer.do("repoCreatePullReview", **pull, event="APPROVED", body="좋습니다")
    merge = reviewer.call("repoMergePullRequest", **pull, Do="squash")
    assert not merge.is_error, text_of(merge)

    stored = gitea.get(f"{path_of(repository)}/pulls/{number}")
    assert (stored["merged"], stored["user"]["login"], stored["merged_by"]["login"]) == (True, "writer", "reviewer")
    assert gitea.api.get(f"{path_of(repository)}/raw/rules.md", params={"ref": "main"}).text == TEXT
