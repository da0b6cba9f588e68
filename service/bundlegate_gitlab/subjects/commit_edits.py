"""Turns a commit's actions into GitLab's, which know nothing of old_str and take a file's whole content."""

import base64
import hashlib
import re
from typing import NamedTuple

from bundlegate.core.jsontext import shown
from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.errors import invalid
from bundlegate_gitlab.results import Json
from bundlegate_gitlab_contract.commits import FileAction

_MAX_BYTES = 10 << 20
_TOO_LARGE = "is larger than 10 MiB"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_BARE_LINE_FEED = re.compile(r"(?<!\r)\n")


class Base(NamedTuple):
    """The commit that the new one will follow."""

    project: str
    sha: str | None
    """None in an empty repository."""
    may_move: bool = True
    """False where the caller named a commit, which no concurrent push can change."""


class _UneditableError(Exception):
    """Completes a sentence about the file."""


async def whole_file_actions(gitlab: GitLab, base: Base, actions: list[FileAction]) -> list[Json]:
    planned: list[Json] = []
    for index, action in enumerate(actions):
        if action.old_str is None:
            planned.append(_as_given(action))
            continue
        try:
            carrier = await _carrier(gitlab, base, planned, action.file_path.lstrip("/"))
            edited = _replaced(_text(_content(carrier)), action.old_str, action.new_str or "")
        except _UneditableError as error:
            raise invalid(f"actions[{index}]: {shown(action.file_path)} {error}. Nothing was committed.") from None
        # Base64, so that nothing on the way treats line ends or a byte order mark as text.
        carrier |= {"content": base64.b64encode(edited.encode()).decode(), "encoding": "base64"}
        carrier |= given(last_commit_id=action.last_commit_id, execute_filemode=action.execute_filemode)
    return planned


def _as_given(action: FileAction) -> Json:
    content = action.content if action.action in ("create", "update", "move") else None
    if action.action == "create":
        content = content or ""
    return given(
        action=action.action,
        file_path=action.file_path.lstrip("/"),
        previous_path=(action.previous_path or "").lstrip("/") if action.action == "move" else None,
        content=content,
        encoding=None if content is None else action.encoding,
        last_commit_id=action.last_commit_id,
        execute_filemode=action.execute_filemode,
    )


async def _carrier(gitlab: GitLab, base: Base, planned: list[Json], path: str) -> Json:
    """The planned action that holds the file's content at this point. If none does yet, the file is read into one."""
    carrier = None
    for earlier in reversed(planned):
        if earlier["file_path"] == path and "content" in earlier:
            return earlier
        if earlier["file_path"] == path and earlier["action"] == "move":
            carrier, path = earlier, earlier["previous_path"]
        elif earlier.get("previous_path") == path or (earlier["file_path"], earlier["action"]) == (path, "delete"):
            raise _UneditableError("is moved away or deleted by an earlier action")
    file = await _read(gitlab, base, path)
    if carrier is None:
        planned.append(carrier := {"action": "update", "file_path": path})
    carrier |= {"content": file["content"], "encoding": "base64"}
    if base.may_move:
        carrier.setdefault("last_commit_id", file["last_commit_id"])
    return carrier


async def _read(gitlab: GitLab, base: Base, path: str) -> Json:
    target = route("/projects/{}/repository/files/{}", base.project, path)
    try:
        file: Json | None = await gitlab.find(target, ref=base.sha) if base.sha else None
    except ToolError as error:
        if error.status == 413:
            raise _unsupported(_TOO_LARGE) from None
        raise
    if file is None:
        raise _UneditableError("does not exist where the commit starts")
    if file["size"] > _MAX_BYTES:
        raise _unsupported(_TOO_LARGE)
    # GitLab may convert what it sends to UTF-8. Committing that would rewrite lines that the edit never touched.
    content = base64.b64decode(file["content"])
    algorithm = "sha256" if len(file["blob_id"]) == 64 else "sha1"
    blob = b"blob %d\0%b" % (len(content), content)
    if hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest() != file["blob_id"]:
        raise _unsupported("is not UTF-8 text, or GitLab did not send its exact bytes")
    return file


def _content(action: Json) -> bytes:
    content: str = action["content"]
    try:
        return base64.b64decode(content) if action["encoding"] == "base64" else content.encode()
    except ValueError:
        raise _UneditableError("gets content that is not valid base64 from an earlier action") from None


def _text(content: bytes) -> str:
    if b"\0" in content:
        raise _unsupported("is a binary file")
    if content.startswith(_LFS_POINTER):
        raise _unsupported("is stored in Git LFS")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise _unsupported("is not UTF-8 text") from None


def _replaced(text: str, old: str, new: str) -> str:
    if "\r\n" in text and not _BARE_LINE_FEED.search(text):
        old, new = (_BARE_LINE_FEED.sub("\r\n", each) for each in (old, new))
    if (start := text.find(old)) < 0:
        raise _UneditableError("does not contain old_str. Read it again and copy the text with its white space")
    # str.count would miss an occurrence that overlaps the first.
    if text.find(old, start + 1) >= 0:
        raise _UneditableError("contains old_str more than once. Add surrounding text until it is unique")
    return text[:start] + new + text[start + len(old) :]


def _unsupported(reason: str) -> _UneditableError:
    return _UneditableError(f"{reason}, so old_str cannot be used. Send its whole content instead")
