"""A merge request in the stand-in."""

PATH = "/projects/acme%2Fshop/merge_requests/42"
TARGET = {"project_id": "acme/shop", "merge_request_iid": 42}
GLOBAL_ID = "gid://gitlab/MergeRequest/9001"
HEAD = "a" * 40
THREAD = "gid://gitlab/Discussion/6a9c"


def serve(gitlab, **fields):
    """Returns its GraphQL fields, which a test may change."""
    found = {"id": GLOBAL_ID, "iid": "42", "title": "Fix", "state": "opened", "diffHeadSha": HEAD}
    found |= {"project": {"fullPath": "acme/shop", "maxAccessLevel": {"integerValue": 20}}}
    found |= {"userPermissions": {"adminMergeRequest": False}, "mergeStatusEnum": "CAN_BE_MERGED", **fields}
    project = {"mergeRequest": lambda iid: found if iid == "42" else None}
    gitlab.graph["project"] = lambda fullPath: project if fullPath == "acme/shop" else None
    gitlab.graph["currentUser"] = {"username": "me"}
    gitlab.rest[f"GET {PATH}/discussions/6a9c"] = {"id": "6a9c", "notes": [{"internal": False}]}
    return found


def accept_notes(gitlab, *, may_be_internal=True):
    """Returns the inputs of the notes that get posted, in order. A note's ID is its place there, from 1.

    As in GitLab, a note that may not be internal is posted in public, with no error.
    """
    posted = []

    def create(input):
        posted.append(input)
        internal = input.get("internal", False) and may_be_internal
        note = {"id": f"gid://gitlab/Note/{len(posted)}", "url": "u", "internal": internal}
        return {"note": note | {"discussion": {"id": THREAD}}}

    gitlab.graph |= {"createNote": create, "createDiffNote": create}
    return posted
