"""Compact results, alike whichever API served them. Keys are snake_case unless GitLab's own tool names them."""

import base64
import re
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

from bundlegate_gitlab.api import GitLab, Page
from bundlegate_gitlab.errors import invalid

Json = dict[str, Any]
_FULL_PAGE = 100


def pick(source: Json, fields: str) -> Json:
    """`"id title author=author.username"`. A field that GitLab left out is left out; a null one stays null."""
    picked = {}
    for name, steps in _fields(fields):
        if steps[0] in source:
            value: Any = source
            for step in steps:
                value = value.get(step) if isinstance(value, dict) else None
            picked[name] = value
    return picked


def plain(value: Any) -> Any:
    """A GraphQL value with snake_case keys. A connection that has only `nodes` becomes their list."""
    if isinstance(value, list):
        return [plain(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and "nodes" in value:
        return plain(value["nodes"] or [])
    return {_snake_case(key): each if type(each) is str else plain(each) for key, each in value.items()}


def numbered(key: str, items: list[Any], page: Page) -> Json:
    """The result of a tool that takes `page` and `per_page`."""
    total = {} if page.total is None else {"total": page.total}
    return {key: items, "pagination": {"next_page": page.next_page, **total}}


def connection(key: str, nodes: Json) -> Json:
    """The result of a tool that takes `first` and `after`, from a GraphQL connection with `nodes` and `pageInfo`."""
    return {key: plain(nodes["nodes"] or []), "page_info": plain(nodes["pageInfo"])}


def page_info(cursor: str | None) -> Json:
    return {"has_next_page": cursor is not None, "end_cursor": cursor}


def with_camel_page_info(result: Json) -> Json:
    """For the tools whose callers are told by GitLab's reference to read pageInfo.endCursor."""
    info = {re.sub(r"_(.)", lambda found: found[1].upper(), key): value for key, value in result["page_info"].items()}
    return {key: value for key, value in result.items() if key != "page_info"} | {"pageInfo": info}


def two_way_paging(first: int | None, after: str | None, last: int | None = None, before: str | None = None) -> Json:
    """A connection's variables. With no size given, a full page in the direction of the cursor."""
    backward = last or (before and not first)
    size = {"last": last or _FULL_PAGE} if backward else {"first": first or _FULL_PAGE}
    return {**size, "after": after, "before": before}


def cursor_at(offset: int) -> str:
    return base64.urlsafe_b64encode(b"offset:%d" % offset).decode()


def offset_of(cursor: str | None) -> int:
    try:
        found = re.fullmatch(rb"offset:([0-9]{1,9})", base64.urlsafe_b64decode(cursor or cursor_at(0)))
    except ValueError:
        found = None
    if found is None:
        raise invalid("The cursor is not one that this tool returned. Pass it back unchanged, or leave it out.")
    return int(found[1])


async def window(gitlab: GitLab, path: str, first: int, after: str | None, /, **query: Any) -> tuple[list[Any], Json]:
    """`first` and `after` on a REST list, and the page_info. The cursor is an offset, so `first` may change."""
    offset = offset_of(after)
    number, skipped = divmod(offset, first)
    page = await gitlab.page(path, **query, page=number + 1, per_page=first)
    items, more = page.items[skipped:], page.next_page is not None
    if skipped and more:
        page = await gitlab.page(path, **query, page=number + 2, per_page=first)
        items += page.items[:skipped]
        more = len(page.items) > skipped or page.next_page is not None
    return items, page_info(cursor_at(offset + first) if more else None)


async def every(gitlab: GitLab, path: str, /, **query: Any) -> AsyncIterator[Json]:
    """The items of a REST list. A page is fetched only when it is reached."""
    number: int | None = 1
    while number:
        page = await gitlab.page(path, **query, page=number, per_page=_FULL_PAGE)
        for item in page.items:
            yield item
        number = page.next_page


@cache
def _fields(fields: str) -> list[tuple[str, list[str]]]:
    return [(field.partition("=")[0], field.rpartition("=")[2].split(".")) for field in fields.split()]


@cache
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", key).lower()
