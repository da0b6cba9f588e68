"""Reading issues, tasks, epics and the other work items."""

from typing import Any, NamedTuple

from bundlegate.core.jsontext import shown
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.dates import iso_time
from bundlegate_gitlab.errors import MissingFeature, not_found
from bundlegate_gitlab.results import Json, page_info, pick, plain, two_way_paging, with_camel_page_info
from bundlegate_gitlab.subjects.work_item_filters import FILTERS, as_argument, in_use, matching
from bundlegate_gitlab.subjects.work_item_lookup import (
    ROW,
    Address,
    address_of,
    in_namespace,
    item_at,
    row,
    scope_of,
    types_in,
)
from bundlegate_gitlab.targets import global_id, number_of
from bundlegate_gitlab_contract import work_items as models

_DETAILS = f"{ROW} description confidential closedAt author {{ username }}"
_WIDGETS = """
  ... on WorkItemWidgetAssignees { assignees { nodes { id username } } }
  ... on WorkItemWidgetLabels { labels { nodes { title } } }
  ... on WorkItemWidgetMilestone { milestone { id title } }
  ... on WorkItemWidgetStartAndDueDate { startDate dueDate }
  ... on WorkItemWidgetHierarchy { parent { id iid title webUrl } }
"""
_PAID_WIDGETS = """
  ... on WorkItemWidgetWeight { weight }
  ... on WorkItemWidgetHealthStatus { healthStatus }
  ... on WorkItemWidgetStatus { status { id name } }
"""
_STATUSES = "... on WorkItemWidgetDefinitionStatus { allowedStatuses { id name } }"
_VIEW = "savedViews(id: $id) { nodes { id name description filters sort filterWarnings { field message } } }"


class Facet(NamedTuple):
    name: str
    widget: str
    declared: str
    fields: str


_NOTES = Facet(
    "notes",
    """... on WorkItemWidgetNotes { notes(first: $first, after: $after, last: $last, before: $before) {
      pageInfo { hasNextPage endCursor hasPreviousPage startCursor }
      nodes { id body system internal createdAt url author { username } discussion { id } }
    } }""",
    "$first: Int $after: String $last: Int $before: String",
    "id body system internal created_at url author=author.username discussion_id=discussion.id",
)
_MERGE_REQUESTS = Facet(
    "related_merge_requests",
    """... on WorkItemWidgetDevelopment { relatedMergeRequests(first: $first, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { iid title state draft webUrl author { username } project { fullPath } }
    } }""",
    "$first: Int $after: String",
    "iid title state draft web_url author=author.username project=project.full_path",
)
_NO_FACET = Facet("", "", "", "")


async def get_work_item(gitlab: GitLab, args: models.GetWorkItem) -> Json:
    address = await address_of(gitlab, args, args.work_item_iid)
    facet, paging = _facet_asked(args)
    try:
        item = await _with_widgets(gitlab, address, _DETAILS, _WIDGETS + _PAID_WIDGETS, facet, paging)
    except MissingFeature:
        item = await _with_widgets(gitlab, address, _DETAILS, _WIDGETS, facet, paging)
    page = with_camel_page_info(_page(facet, item.pop(facet.name, None))) if facet.name else {}
    details = row(item) | pick(item, "author=author.username")
    if "labels" in details:
        details["labels"] = [label["title"] for label in details["labels"] or ()]
    for user in details.get("assignees") or ():
        user["id"] = number_of(user["id"])
    if details.get("parent"):
        details["parent"]["iid"] = int(details["parent"]["iid"])
    return details | page


async def get_workitem_notes(gitlab: GitLab, args: models.GetWorkitemNotes) -> Json:
    address = await address_of(gitlab, args, args.work_item_iid)
    paging = two_way_paging(args.first, args.after, args.last, args.before)
    return _page(_NOTES, (await _with_widgets(gitlab, address, "id", "", _NOTES, paging)).get("notes"))


async def list_work_items(gitlab: GitLab, args: models.ListWorkItems) -> Json:
    filters = {
        "state": args.state,
        "search": args.search,
        "authorUsername": args.author_username and args.author_username.removeprefix("@"),
        "assigneeUsernames": [name.removeprefix("@") for name in args.assignee_usernames or ()],
        "labelName": args.label_name,
        "milestoneTitle": args.milestone_title,
        "milestoneWildcardId": args.milestone_wildcard_id,
        "types": args.types,
        "createdAfter": iso_time(args.created_after, "created_after"),
        "createdBefore": iso_time(args.created_before, "created_before"),
        "updatedAfter": iso_time(args.updated_after, "updated_after"),
        "updatedBefore": iso_time(args.updated_before, "updated_before"),
        "dueAfter": iso_time(args.due_after, "due_after"),
        "dueBefore": iso_time(args.due_before, "due_before"),
        "healthStatusFilter": args.health_status_filter,
        "status": in_use({"name": args.status.name}) if args.status else None,
    }
    return await matching(gitlab, (await scope_of(gitlab, args)).id, filters, args.sort, args.first, args.after)


async def get_saved_view_work_items(gitlab: GitLab, args: models.GetSavedViewWorkItems) -> Json:
    """A view's own workItems field is an empty stub, so its filters are replayed on the namespace."""
    view_id = global_id("WorkItems::SavedViews::SavedView", args.saved_view_id)
    path = (await scope_of(gitlab, args)).id
    views = await in_namespace(gitlab, path, _VIEW, "$id: WorkItemsSavedViewsSavedViewID!", id=view_id)
    if not (views and views["nodes"] and (view := views["nodes"][0])):
        raise not_found(f"Saved view {view_id} of {shown(path)}")
    filters = {name: as_argument(name, value) for name, value in in_use(view["filters"] or {}).items()}
    path = filters.pop("fullPath", path)
    page = await matching(gitlab, path, filters, view["sort"], args.first, args.after)
    caveats = {"unapplied_filters": sorted(filters.keys() - FILTERS.keys()), "filter_warnings": view["filterWarnings"]}
    return {"saved_view": pick(view, "id name description filters sort")} | in_use(caveats) | page


async def get_work_item_types(gitlab: GitLab, args: models.GetWorkItemTypes) -> Json:
    path = (await scope_of(gitlab, args)).id
    try:
        types = await types_in(gitlab, path, f"id name iconName widgetDefinitions {{ type {_STATUSES} }}")
    except MissingFeature:
        types = await types_in(gitlab, path, "id name iconName widgetDefinitions { type }")
    return {"work_item_types": [_type(each) for each in types]}


def _type(kind: Json) -> Json:
    widgets = kind["widget_definitions"] or ()
    statuses = [status for widget in widgets for status in widget.get("allowed_statuses") or ()]
    listed = {"widget_types": [widget["type"] for widget in widgets]}
    return pick(kind, "id name icon_name") | listed | in_use({"statuses": statuses})


def _facet_asked(args: models.GetWorkItem) -> tuple[Facet, Json]:
    def chosen(name: str) -> Any:
        """A default must not count as a choice of direction, nor hide a deprecated parameter."""
        return getattr(args, name) if name in args.model_fields_set else None

    if args.include == ["notes"]:
        return _NOTES, two_way_paging(chosen("notes_first"), args.notes_after, chosen("notes_last"), args.notes_before)
    if args.include:
        first = chosen("related_merge_requests_first") or args.mr_page_size or args.related_merge_requests_first
        after = args.related_merge_requests_after or args.mr_pagination_cursor
        return _MERGE_REQUESTS, {"first": first, "after": after}
    return _NO_FACET, {}


async def _with_widgets(
    gitlab: GitLab, address: Address, fields: str, widgets: str, facet: Facet, paging: Json
) -> Json:
    """The item, with its widgets' fields among its own. Those of a widget that its type lacks are absent."""
    selection = f"{fields} widgets {{ {widgets} {facet.widget} }}"
    item: Json = plain(await item_at(gitlab, address, selection, facet.declared, **paging))
    for widget in item.pop("widgets") or ():
        item |= widget
    return item


def _page(facet: Facet, page: Json | None) -> Json:
    if page is None:
        return {facet.name: [], "page_info": page_info(None)}
    entries = [pick(node, facet.fields) for node in page["nodes"] or ()]
    numbered = [entry | {"iid": int(entry["iid"])} if "iid" in entry else entry for entry in entries]
    return {facet.name: numbered, "page_info": page["page_info"]}
