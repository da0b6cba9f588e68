"""Compares a saved work item with the mutation's input."""

from collections.abc import Iterator

from bundlegate_gitlab.dropped import differing, members, warnings
from bundlegate_gitlab.results import Json, pick, plain
from bundlegate_gitlab.targets import number_of

_READ_BACK = {
    "assigneesWidget": "... on WorkItemWidgetAssignees { assignees { nodes { id } } }",
    "labelsWidget": "... on WorkItemWidgetLabels { labels { nodes { id } } }",
    "milestoneWidget": "... on WorkItemWidgetMilestone { milestone { id } }",
    "startAndDueDateWidget": "... on WorkItemWidgetStartAndDueDate { startDate dueDate %s }",
    "hierarchyWidget": "... on WorkItemWidgetHierarchy { parent { id } }",
    "healthStatusWidget": "... on WorkItemWidgetHealthStatus { healthStatus }",
    "weightWidget": "... on WorkItemWidgetWeight { weight }",
    "statusWidget": "... on WorkItemWidgetStatus { status { id } }",
}
# The tool's parameter, where the input has it, and where the saved item has it.
_VALUES = [
    ("confidential", "confidential", "confidential"),
    ("milestone", "milestoneWidget.milestoneId", "milestone.id"),
    ("start_date", "startAndDueDateWidget.startDate", "start_date"),
    ("due_date", "startAndDueDateWidget.dueDate", "due_date"),
    ("is_fixed", "startAndDueDateWidget.isFixed", "is_fixed"),
    ("parent_id", "hierarchyWidget.parentId", "parent.id"),
    ("health_status", "healthStatusWidget.healthStatus", "health_status"),
    ("weight", "weightWidget.weight", "weight"),
    ("status_id", "statusWidget.status", "status.id"),
]
_ASKED = " ".join(f"{name}={place}" for name, place, _ in _VALUES)
_SAVED = " ".join(f"{name}={place}" for name, _, place in _VALUES)
_STATES = {"CLOSE": "closed", "REOPEN": "open"}


def selection(fields: Json) -> str:
    """Only what was set is read back, because a paid field fails the whole mutation on an instance that lacks it."""
    fixed = "isFixed" if "isFixed" in fields.get("startAndDueDateWidget", ()) else ""
    widgets = " ".join(part.replace("%s", fixed) for name, part in _READ_BACK.items() if name in fields)
    return "confidential" + (f" widgets {{ {widgets} }}" if widgets else "")


def dropped(fields: Json, item: Json) -> Json:
    saved: Json = plain(item)
    for widget in saved.get("widgets") or ():
        saved |= widget
    values = pick(saved, _SAVED)
    pairs = {name: (asked, values.get(name)) for name, asked in pick(fields, _ASKED).items()}
    return warnings(
        differing(**pairs, state=(_STATES.get(fields.get("stateEvent", "")), saved["state"].lower())),
        differing(clear_weight=(fields.get("weightWidget") == {"weight": None} or None, saved.get("weight") is None)),
        _lists(fields, saved),
    )


def _lists(fields: Json, saved: Json) -> Iterator[str]:
    """By number, since GitLab takes a Label and answers with a ProjectLabel or a GroupLabel."""

    def numbers(ids: list[str]) -> list[int | None]:
        return [number_of(id_) for id_ in ids]

    def present(name: str) -> list[int | None]:
        return numbers([each["id"] for each in saved.get(name) or ()])

    if people := fields.get("assigneesWidget"):
        yield from members("assignee_ids", present("assignees"), exactly=numbers(people["assigneeIds"]))
    if labels := fields.get("labelsWidget"):
        added, removed = labels.get("labelIds") or labels.get("addLabelIds", []), labels.get("removeLabelIds", [])
        yield from members("the label IDs", present("labels"), added=numbers(added), removed=numbers(removed))
