"""A merge request in the stand-in."""

PATH = "/projects/acme%2Fshop/merge_requests/42"
TARGET = {"project_id": "acme/shop", "merge_request_iid": 42}
GLOBAL_ID = "gid://gitlab/MergeRequest/9001"
HEAD = "a" * 40
THREAD = "gid://gitlab/Discussion/6a9c"


def serve(gitlab, **fields):
    """Returns its GraphQL fields, which a test may change."""
    found = {"id": GLOBAL_ID, "iid": "42", "title": "Fix", "state": "opened", "diffHeadSha": HEAD}
    found |= {"project": {"fullPath": "acme/shop"}, **fields}
    project = {"mergeRequest": lambda iid: found if iid == "42" else None}
    gitlab.graph["project"] = lambda fullPath: project if fullPath == "acme/shop" else None
    gitlab.graph["currentUser"] = {"username": "me"}
    gitlab.rest[f"GET {PATH}/discussions/6a9c"] = {"id": "6a9c"}
    return found


def accept_notes(gitlab):
    """Returns the inputs of the notes that get posted, in order. A note's ID is its place there, from 1."""
    posted = []

    def create(input):
        posted.append(input)
        note = {"id": f"gid://gitlab/Note/{len(posted)}", "url": "u", "internal": input.get("internal", False)}
        return {"note": note | {"discussion": {"id": THREAD}}}

    gitlab.graph |= {"createNote": create, "createDiffNote": create}
    return posted
