"""The CPU that the GitLab Tool Service spends on a call, with a GitLab that answers at once."""

import base64
import hashlib
import sys

import httpx

from bench.rig import Rig
from tests.support.service import MockService
from tests.support.waiting import free_port

_CALLS = 500
_PIPELINE = {"id": 1, "iid": 1, "status": "success", "ref": "main", "sha": "a" * 40, "web_url": "https://x/" + "y" * 60}
_MERGE_REQUEST = {
    **dict.fromkeys(["title", "state", "webUrl", "sourceBranch", "targetBranch", "createdAt", "updatedAt"], "t" * 30),
    **{"iid": "1", "draft": False, "author": {"username": "u"}, "project": {"fullPath": "acme/shop"}},
}
_FILE = b"one line of a source file\n" * 400 + b"the old text\n"
_ANSWERS = {
    "/projects/7": {"id": 7, "path_with_namespace": "acme/shop", **{f"field_{n}": "x" * 20 for n in range(130)}},
    "/projects/7/pipelines": [_PIPELINE] * 100,
    "/projects/7/repository/branches/main": {"name": "main", "commit": {"id": "a" * 40}},
    "/projects/7/repository/files/a.txt": {
        "content": base64.b64encode(_FILE).decode(),
        "encoding": "base64",
        "size": len(_FILE),
        "blob_id": hashlib.sha1(b"blob %d\0%b" % (len(_FILE), _FILE)).hexdigest(),
        "last_commit_id": "a" * 40,
    },
    "/projects/7/repository/commits": {"id": "b" * 40},
    "/api/graphql": {
        "data": {
            "owner": {
                "mergeRequests": {
                    "nodes": [_MERGE_REQUEST] * 100,
                    "pageInfo": {"hasNextPage": False, "endCursor": None},
                }
            }
        }
    },
}
_EDIT = {"action": "update", "file_path": "a.txt", "old_str": "the old text", "new_str": "the new text"}
_CASES = [
    ("get_project", "", {"project_id": "7"}),
    ("list_pipelines", "100 items", {"id": "7", "per_page": 100}),
    ("list_merge_requests", "100 items, by GraphQL", {"project_id": "7", "first": 100}),
    (
        "add_commit",
        "an edit of a 10 KB file",
        {"project_id": "7", "branch": "main", "commit_message": "m", "actions": [_EDIT]},
    ),
]


class _GitLab(MockService):
    def answer(self, seen):
        self.routes[seen.path] = _ANSWERS[seen.path.partition("?")[0].removeprefix("/api/v4")]
        return super().answer(seen)


def costs(rig: Rig) -> list[tuple[str, str, float]]:
    """Each case with its milliseconds of CPU."""
    gitlab, port = _GitLab(), free_port()
    rig.callback(gitlab.stop)
    command = ["env", f"GITLAB_URL={gitlab.url}", "GITLAB_TOKEN=none", sys.executable, "-m", "bundlegate_gitlab"]
    server = rig.start([*command, "serve", "--port", str(port)], port)
    rows, calls = [], rig.scaled(_CALLS)
    with httpx.Client(trust_env=False, verify=False) as client:
        for tool, note, arguments in _CASES:
            before = server.cpu_seconds()
            for _ in range(calls):
                client.post(f"http://127.0.0.1:{port}/tools/{tool}", json=arguments).raise_for_status()
            rows.append((tool, note, (server.cpu_seconds() - before) * 1000 / calls))
    return rows
