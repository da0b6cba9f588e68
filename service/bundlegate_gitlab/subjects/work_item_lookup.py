"""Finds a work item, or the types of a namespace. One `namespace` field serves projects and groups alike."""

from typing import Any, NamedTuple, Protocol

from bundlegate.core.jsontext import shown
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.errors import invalid, not_found
from bundlegate_gitlab.results import Json, plain
from bundlegate_gitlab.targets import Namespace, full_path, iid_of, locate, namespace_of

ROW = "id iid title state webUrl reference(full: true) createdAt updatedAt workItemType { name }"


class Scoped(Protocol):
    @property
    def url(self) -> str | None: ...
    @property
    def project_id(self) -> str | None: ...
    @property
    def group_id(self) -> str | None: ...


class Address(NamedTuple):
    path: str
    iid: int


async def scope_of(gitlab: GitLab, args: Scoped) -> Namespace:
    """The project or the group, by its full path."""
    namespace = await namespace_of(gitlab, args.url, args.project_id, args.group_id)
    return Namespace(namespace.kind, await full_path(gitlab, namespace))


def item_iid(gitlab: GitLab, url: str | None, iid: int | None) -> int:
    number = iid_of(gitlab, url, iid, "work_item_iid", "work_items", "issues", "epics")
    if url:
        # Such a URL would otherwise reach the epic, or the issue, that happens to have the same number.
        namespace, rest = locate(gitlab, url)
        if len(rest) > 1 and (namespace.kind, rest[0]) in (("groups", "issues"), ("projects", "epics")):
            raise invalid("url is not valid: an issue belongs to a project, and an epic to a group.")
    return number


async def address_of(gitlab: GitLab, args: Scoped, iid: int | None) -> Address:
    number = item_iid(gitlab, args.url, iid)
    return Address((await scope_of(gitlab, args)).id, number)


async def in_namespace(gitlab: GitLab, path: str, selection: str, declared: str = "", /, **variables: Any) -> Any:
    """The value of a selection of one field. `declared` declares its variables."""
    document = f"query($path: ID! {declared}) {{ namespace(fullPath: $path) {{ found: {selection} }} }}"
    namespace = (await gitlab.query(document, path=path, **variables))["namespace"]
    if namespace is None:
        raise not_found(f"The project or group {shown(path)}")
    return namespace["found"]


async def item_at(gitlab: GitLab, address: Address, selection: str, declared: str = "", /, **variables: Any) -> Json:
    field = f"workItem(iid: $iid) {{ {selection} }}"
    item: Json | None = await in_namespace(
        gitlab, address.path, field, f"$iid: String! {declared}", iid=str(address.iid), **variables
    )
    if item is None:
        raise not_found(f"Work item {address.iid} of {shown(address.path)}")
    return item


async def id_at(gitlab: GitLab, address: Address) -> str:
    return str((await item_at(gitlab, address, "id"))["id"])


async def types_in(gitlab: GitLab, path: str, selection: str) -> list[Json]:
    types: list[Json] | None = plain(await in_namespace(gitlab, path, f"workItemTypes {{ nodes {{ {selection} }} }}"))
    if types is None:
        raise not_found(f"The list of work item types of {shown(path)}")
    return types


def row(item: Json) -> Json:
    """A work item that was selected with ROW. Its iid and its state read as the tools' parameters do."""
    result: Json = plain(item)
    result["type"] = result.pop("work_item_type")["name"]
    return result | {"iid": int(item["iid"]), "state": "opened" if item["state"] == "OPEN" else item["state"].lower()}
