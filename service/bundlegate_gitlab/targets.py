"""What a call is about: a project, a group, or something in one, named by an ID, a path or a URL.

A URL is parsed and never fetched.
"""

import re
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from bundlegate.core.jsontext import shown
from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, route, write_sent
from bundlegate_gitlab.errors import invalid, not_found

Kind = Literal["projects", "groups"]
# An incident's page is /-/issues/incident/7.
_NUMBER_IN_URL = re.compile(r"(?:incident/)?([0-9]{1,18})(?:\.diff|\.patch)?(?:/|\Z)")


class Namespace(NamedTuple):
    kind: Kind | None
    """None where a URL does not tell: https://host/a/b can be either."""
    id: str
    """A number or a full path, not encoded."""


_paths: ContextVar[dict[Namespace, str]] = ContextVar("paths")
"""The paths that the present call named, each with the path that it is taken to mean."""


class Location(NamedTuple):
    namespace: Namespace
    rest: tuple[str, ...]
    """The decoded segments after /-/, such as ("merge_requests", "7")."""


def locate(gitlab: GitLab, url: str) -> Location:
    if (path := gitlab.instance.path_of(url.strip())) is None:
        raise invalid(f"url must be on this service's GitLab instance, {gitlab.instance.url}.")
    head, mark, tail = f"{path}/".partition("/-/")
    names = [unquote(name) for name in head.split("/") if name]
    kind: Kind | None = "projects" if mark else None
    if names[:1] == ["groups"]:
        kind, names = "groups", names[1:]
    elif len(names) == 1:
        kind = "groups"
    if not names:
        raise invalid("url names no project or group.")
    rest = tuple(unquote(segment) for segment in tail.split("/") if segment)
    return Location(Namespace(kind, "/".join(names).removesuffix(".git")), rest)


def plain_id(id_or_path: str) -> str:
    """Callers send a project's or a group's path plain, encoded or as in a Git remote, and an ID bare or global."""
    return re.sub(r"^gid://gitlab/(Project|Group)/", "", unquote(id_or_path.strip())).strip("/").removesuffix(".git")


async def namespace_of(
    gitlab: GitLab, url: str | None, project_id: str | None, group_id: str | None = None
) -> Namespace:
    """The rules have made sure of at least one. Where there are several, they must name the same thing."""
    kinds: list[tuple[Kind, str | None]] = [("projects", project_id), ("groups", group_id)]
    named = [Namespace(kind, plain_id(id_)) for kind, id_ in kinds if id_]
    if url:
        named.append(locate(gitlab, url).namespace)
    if len(named) > 1 and len({(await full_path(gitlab, each)).lower() for each in named}) > 1:
        raise invalid("url, project_id and group_id name different things. Give only one of them.")
    return named[0]


async def project_of(gitlab: GitLab, url: str | None, project_id: str | None) -> str:
    """An ID or a path, for `route`."""
    namespace = await namespace_of(gitlab, url, project_id)
    if namespace.kind == "groups":
        raise invalid("url names a group, and this tool needs a project.")
    return namespace.id


async def kind_of(gitlab: GitLab, namespace: Namespace) -> Kind:
    return namespace.kind or ("projects" if await gitlab.find(route("/projects/{}", namespace.id)) else "groups")


async def full_path(gitlab: GitLab, namespace: Namespace) -> str:
    """GraphQL takes no numeric ID."""
    if not (namespace.id.isascii() and namespace.id.isdigit()):
        return _paths.get().setdefault(namespace, namespace.id)
    return await _present_path(gitlab, namespace)


async def _present_path(gitlab: GitLab, namespace: Namespace) -> str:
    if namespace.kind == "groups":
        return str((await gitlab.get(route("/groups/{}", namespace.id), with_projects=False))["full_path"])
    return str((await gitlab.get(route("/projects/{}", namespace.id)))["path_with_namespace"])


async def confirm_path(gitlab: GitLab, namespace: Namespace) -> None:
    """As a filter, a path that is unknown or out of date gives an empty list."""
    if (await _present_path(gitlab, namespace)).lower() != namespace.id.lower():
        raise not_found(shown(namespace.id))


async def following_renames(gitlab: GitLab, call: Callable[[], Awaitable[Any]]) -> Any:
    """GraphQL knows only present paths, and REST earlier ones too. Asking only after a miss saves a request."""
    paths: dict[Namespace, str] = {}
    _paths.set(paths)
    try:
        return await call()
    except ToolError as error:
        if error.status != 404 or write_sent.get():
            raise
        for namespace in paths:
            try:
                paths[namespace] = await _present_path(gitlab, namespace)
            except ToolError:
                raise error from None
        if all(path.lower() == namespace.id.lower() for namespace, path in paths.items()):
            raise
    return await call()


async def project_path(gitlab: GitLab, project: str) -> str:
    return await full_path(gitlab, Namespace("projects", project))


def iid_of(gitlab: GitLab, url: str | None, iid: int | None, name: str, *sections: str) -> int:
    """The number in a URL such as /-/{section}/7, or the argument `name`."""
    rest = locate(gitlab, url).rest if url else ()
    if rest[:1] and rest[0] in sections and (found := _NUMBER_IN_URL.match("/".join(rest[1:]))):
        if iid not in (None, int(found[1])):
            raise invalid(f"url and {name} differ. Give only one of them.")
        return int(found[1])
    if iid is None or rest[1:]:
        raise invalid(f"url must end in /-/{sections[0]}/<number>, or be the project's own URL and come with {name}.")
    return iid


def global_id(model: str, value: str | int) -> str:
    """Takes a bare ID, or a global one of this model."""
    prefix = f"gid://gitlab/{model}/"
    if not re.fullmatch(r"\w+", bare := str(value).strip().removeprefix(prefix), re.ASCII):
        raise invalid(f"{shown(str(value))} is not an ID of the form {prefix}<id>.")
    return prefix + bare


def number_of(gid: str | None) -> int | None:
    """Most tools take the number, not the global ID."""
    return int(gid.rpartition("/")[2]) if gid else None
