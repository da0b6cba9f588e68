"""A page of the work items that match some filters, be they a caller's or a saved view's."""

from typing import Any

from bundlegate.core.jsontext import shown
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.errors import not_found
from bundlegate_gitlab.results import Json, plain
from bundlegate_gitlab.subjects.work_item_lookup import ROW, in_namespace, row

# The arguments of Namespace.workItems that a filter may set, and their types.
FILTERS = {
    name: kind
    for kind, names in {
        "String": "search authorUsername myReactionEmoji crmContactId crmOrganizationId iid weight",
        "[String!]": "assigneeUsernames labelName milestoneTitle releaseTag",
        "Time": "createdAfter createdBefore updatedAfter updatedBefore dueAfter dueBefore closedAfter closedBefore",
        "Boolean": "confidential",
        "IssuableState": "state",
        "[IssueType!]": "types",
        "[IssuableSearchableField!]": "in",
        "SubscriptionStatus": "subscribed",
        "AssigneeWildcardId": "assigneeWildcardId",
        "MilestoneWildcardId": "milestoneWildcardId",
        "ReleaseTagWildcardId": "releaseTagWildcardId",
        "HierarchyFilterInput": "hierarchyFilters",
        "NegatedWorkItemFilterInput": "not",
        "UnionedWorkItemFilterInput": "or",
        "HealthStatusFilter": "healthStatusFilter",
        "WeightWildcardId": "weightWildcardId",
        "[ID]": "iterationId",
        "IterationWildcardId": "iterationWildcardId",
        "[IterationsCadenceID!]": "iterationCadenceId",
        "WorkItemWidgetStatusFilterInput": "status",
        "[WorkItemWidgetCustomFieldFilterInputType!]": "customField",
    }.items()
    for name in names.split()
}
_HEALTH = {
    "on_track": "onTrack",
    "needs_attention": "needsAttention",
    "at_risk": "atRisk",
    "none": "NONE",
    "any": "ANY",
}


def in_use(filters: Json) -> Json:
    return {name: value for name, value in filters.items() if value not in (None, "", [], {})}


def as_argument(name: str, value: Any) -> Any:
    """A saved view keeps an enum as GitLab's internal value, such as on_track, and not as its GraphQL name."""
    if isinstance(value, dict):
        return {key: as_argument(key, member) for key, member in value.items()}
    if isinstance(value, list):
        return [as_argument(name, item) for item in value]
    if not isinstance(value, str):
        return value
    if name == "healthStatusFilter":
        return _HEALTH.get(value.lower(), value)
    return value.upper() if name in ("types", "in", "subscribed") or name.endswith("WildcardId") else value


async def matching(gitlab: GitLab, path: str, filters: Json, sort: str | None, first: int, after: str | None) -> Json:
    """The document names only the filters in use, because one that the instance lacks would fail all of it."""
    used = {name: value for name, value in in_use(filters).items() if name in FILTERS}
    declared = " ".join(f"${name}: {FILTERS[name]}" for name in used)
    arguments = " ".join(f"{name}: ${name}" for name in used)
    field = f"""workItems(includeDescendants: true, sort: $sort, first: $first, after: $after {arguments}) {{
      pageInfo {{ hasNextPage endCursor }} nodes {{ {ROW} }}
    }}"""
    declared += " $sort: WorkItemSort $first: Int $after: String"
    page = await in_namespace(gitlab, path, field, declared, sort=sort, first=first, after=after, **used)
    if page is None:
        raise not_found(f"The list of work items of {shown(path)}")
    return {"work_items": [row(item) for item in page["nodes"] or () if item], "page_info": plain(page["pageInfo"])}
