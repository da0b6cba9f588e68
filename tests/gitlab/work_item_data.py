import json

from tests.gitlab.standin import nodes
from tests.support.service import Answer

SHOP = {"project_id": "acme/shop"}


def item(iid=42, **fields):
    return {
        "id": f"gid://gitlab/WorkItem/9{iid}",
        "iid": str(iid),
        "title": "Fix login",
        "state": "OPEN",
        "webUrl": "w",
        "reference": f"acme/shop#{iid}",
        "createdAt": "c",
        "updatedAt": "u",
        "workItemType": {"name": "Issue"},
        **fields,
    }


def row(iid=42):
    return {
        "id": f"gid://gitlab/WorkItem/9{iid}",
        "iid": iid,
        "title": "Fix login",
        "state": "opened",
        "web_url": "w",
        "reference": f"acme/shop#{iid}",
        "created_at": "c",
        "updated_at": "u",
        "type": "Issue",
    }


def serve(gitlab, *items, **fields):
    """The project acme/shop and the group acme, both with these work items."""
    by_iid = {each["iid"]: each for each in items}
    namespace = {"workItem": lambda iid: by_iid.get(iid), "workItems": nodes(*items), **fields}
    gitlab.graph["namespace"] = lambda fullPath: namespace if fullPath in ("acme/shop", "acme") else None


def located(gitlab, arguments):
    return {name: gitlab.base + value if name == "url" else value for name, value in arguments.items()}


# What the Community Edition's schema lacks, and how GitLab says so.
_NOT_IN_CE = {
    **{
        f"on {name} ": f"No such type {name}, so it can't be a fragment condition"
        for name in (
            "WorkItemWidgetWeight",
            "WorkItemWidgetHealthStatus",
            "WorkItemWidgetStatus",
            "WorkItemWidgetDefinitionStatus",
        )
    },
    **{
        f"${name}:": f"Field 'workItems' doesn't accept argument '{name}'"
        for name in ("healthStatusFilter", "status", "weight", "iterationId", "customField")
    },
    **{
        f'"{name}"': f"Variable $input of type WorkItemUpdateInput! was provided invalid value for {name} "
        "(Field is not defined on WorkItemUpdateInput)"
        for name in ("weightWidget", "healthStatusWidget", "statusWidget", "agentPlanWidget", "isFixed")
    },
}


def community_edition(gitlab, monkeypatch):
    answer = gitlab.answer

    def without_paid_parts(seen):
        text = json.dumps(json.loads(seen.body)) if seen.body else ""
        errors = [{"message": message} for part, message in _NOT_IN_CE.items() if part in text]
        return Answer({"errors": errors}) if errors else answer(seen)

    monkeypatch.setattr(gitlab, "answer", without_paid_parts)
    gitlab.older = True


def saving(*, may_set_metadata=True):
    """workItemCreate and workItemUpdate. As in GitLab, what the user may not set is left out with no error."""

    def save(input):
        given = input if may_set_metadata else {}

        def widget(name, field):
            return given.get(f"{name}Widget", {}).get(field)

        def linked(id_):
            return id_ and {"id": id_}

        labels = {"gid://gitlab/Label/9", *(widget("labels", "labelIds") or widget("labels", "addLabelIds") or ())}
        labels -= set(widget("labels", "removeLabelIds") or ())
        assignees = given.get("assigneesWidget", {"assigneeIds": ["gid://gitlab/User/1"]})["assigneeIds"]
        widgets = {
            "Assignees": {"assignees": nodes(*map(linked, assignees))},
            "Labels": {"labels": nodes(*(linked(id_.replace("/Label", "/ProjectLabel")) for id_ in labels))},
            "Milestone": {"milestone": linked(widget("milestone", "milestoneId"))},
            "StartAndDueDate": {"isFixed": True, **given.get("startAndDueDateWidget", {})},
            "Hierarchy": {"parent": linked(widget("hierarchy", "parentId"))},
            "HealthStatus": given.get("healthStatusWidget", {}),
            "Weight": given.get("weightWidget", {"weight": 7}),
            "Status": {"status": linked(widget("status", "status"))},
        }
        typed = [{"__typename": f"WorkItemWidget{name}", **fields} for name, fields in widgets.items()]
        state = "CLOSED" if given.get("stateEvent") == "CLOSE" else "OPEN"
        return {"workItem": item(widgets=typed, state=state, confidential=given.get("confidential", False))}

    return dict.fromkeys(["workItemCreate", "workItemUpdate"], save)
