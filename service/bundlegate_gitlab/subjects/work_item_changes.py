"""Creating, updating and linking work items. Each call is one mutation, sent after everything has been resolved."""

import re
from datetime import date

from bundlegate.toolservice import Raw, ToolError
from bundlegate_gitlab.api import GitLab, given
from bundlegate_gitlab.errors import graphql_error, invalid, not_found, partly_done
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json
from bundlegate_gitlab.rules import names_work_item
from bundlegate_gitlab.subjects.work_item_lookup import (
    ROW,
    Address,
    address_of,
    id_at,
    item_at,
    item_iid,
    row,
    scope_of,
)
from bundlegate_gitlab.subjects.work_item_names import label_ids, labels_named, milestone_id, type_id
from bundlegate_gitlab.subjects.work_item_outcome import dropped, selection
from bundlegate_gitlab.targets import Namespace, global_id, locate
from bundlegate_gitlab_contract import work_item_changes as models

_CREATE = "mutation($input: WorkItemCreateInput!) { workItemCreate(input: $input) { errors workItem { %s } } }"
_UPDATE = "mutation($input: WorkItemUpdateInput!) { workItemUpdate(input: $input) { errors workItem { %s } } }"
_LINK = "mutation($input: WorkItemAddLinkedItemsInput!) { workItemAddLinkedItems(input: $input) { errors } }"
_LINK_TYPES = {"relates_to": "RELATED", "blocks": "BLOCKS", "blocked_by": "BLOCKED_BY"}
_STATE_EVENTS = {"closed": "CLOSE", "opened": "REOPEN", None: None}


async def save_work_item(gitlab: GitLab, args: models.SaveWorkItem) -> Json:
    fields = _fields(args)
    if names_work_item(given(url=args.url, work_item_iid=args.work_item_iid)):
        action, document, fields = "updated", _UPDATE, await _update(gitlab, args, fields)
    else:
        action, document, fields = "created", _CREATE, await _create(gitlab, args, fields)
    item = (await gitlab.mutate(document % f"{ROW} {selection(fields)}", input=fields))["workItem"]
    # GitLab withholds an item that its user may no longer read, such as one just made confidential.
    if item is None:
        return {"action": action}
    summary = {name: value for name, value in row(item).items() if name not in ("widgets", "confidential")}
    return {"action": action} | summary | dropped(fields, item)


async def link_work_items(gitlab: GitLab, args: models.LinkWorkItems) -> Json | Raw:
    wanted = dict.fromkeys(_link_target(value) for value in args.work_items_ids)
    address = await address_of(gitlab, args, args.work_item_iid)
    source = await id_at(gitlab, address)
    ids = [await id_at(gitlab, Address(address.path, each)) if isinstance(each, int) else each for each in wanted]
    targets = list(dict.fromkeys(ids))
    if source in targets:
        raise invalid("work_items_ids holds the source itself, and a work item cannot be linked to itself.")
    link = {"id": source, "workItemsIds": targets, "linkType": _LINK_TYPES[args.link_type]}
    payload = (await gitlab.query(_LINK, input=link))["workItemAddLinkedItems"]
    if payload is None:
        raise not_found("The work item")
    if payload["errors"]:
        error = graphql_error(payload["errors"])
        if len(targets) == 1:
            raise error
        # GitLab links the targets one by one, and keeps the links that it could make.
        told = gitlab.credentials.without_token(str(error))
        return partly_done(f"{told} Some of the other items may have been linked. Linking them again adds nothing.")
    return {"id": source, "link_type": args.link_type, "linked": targets}


async def _create(gitlab: GitLab, args: models.SaveWorkItem, fields: Json) -> Json:
    if args.url and locate(gitlab, args.url).rest[1:]:
        raise invalid("url must be a project's or a group's to create a work item, or a work item's to update it.")
    labels = label_ids(args.label_ids)
    scope = await scope_of(gitlab, args)
    fields |= {"namespacePath": scope.id, "workItemTypeId": await type_id(gitlab, scope, args.type_name or "")}
    labels += [ids[0] for ids in (await labels_named(gitlab, scope, args.labels or [])).values()]
    fields |= _widgets(labelsWidget={"labelIds": _distinct(labels)}) | await _milestone(gitlab, scope, args)
    return fields


async def _update(gitlab: GitLab, args: models.SaveWorkItem, fields: Json) -> Json:
    iid = item_iid(gitlab, args.url, args.work_item_iid)
    added, removed = label_ids(args.add_label_ids), label_ids(args.remove_label_ids)
    todo = {
        "action": args.todo_action and args.todo_action.upper(),
        "todoId": args.todo_id and global_id("Todo", args.todo_id),
    }
    scope = await scope_of(gitlab, args)
    item = await id_at(gitlab, Address(scope.id, iid))
    named = await labels_named(gitlab, scope, [*(args.add_labels or ()), *(args.remove_labels or ())])
    added += [named[name][0] for name in args.add_labels or ()]
    removed += [id_ for name in args.remove_labels or () for id_ in named[name]]
    labels = {"addLabelIds": _distinct(added), "removeLabelIds": _distinct(removed)}
    fields |= given(stateEvent=_STATE_EVENTS[args.state]) | _widgets(labelsWidget=labels, currentUserTodosWidget=todo)
    fields |= await _milestone(gitlab, scope, args)
    if args.clear_weight:
        fields["weightWidget"] = {"weight": None}
    if not fields:
        raise invalid("Give at least one field to change.")
    if args.confidential:
        await _check_confidentiality(gitlab, Address(scope.id, iid))
    return {"id": item, **fields}


async def _check_confidentiality(gitlab: GitLab, address: Address) -> None:
    """An author may edit the text without this permission, and GitLab would then save that in public."""
    item = await item_at(gitlab, address, "confidential userPermissions { setWorkItemMetadata }")
    if not (item["confidential"] or item["userPermissions"]["setWorkItemMetadata"]):
        raise ToolError(403, "The token's user may not make this item confidential. Nothing was changed.")


def _fields(args: models.SaveWorkItem) -> Json:
    """What both mutations take, and needs no look at GitLab."""
    dates = {"startDate": _day(args.start_date, "start_date"), "dueDate": _day(args.due_date, "due_date")}
    plan = args.agent_plan and inert(args.agent_plan, "agent_plan")
    return given(title=args.title, confidential=args.confidential) | _widgets(
        descriptionWidget={"description": args.description and inert(args.description, "description")},
        assigneesWidget={"assigneeIds": args.assignee_ids and [global_id("User", id_) for id_ in args.assignee_ids]},
        startAndDueDateWidget={"isFixed": args.is_fixed, **({} if args.is_fixed is False else dates)},
        hierarchyWidget={"parentId": args.parent_id and global_id("WorkItem", args.parent_id)},
        healthStatusWidget={"healthStatus": args.health_status},
        weightWidget={"weight": args.weight},
        statusWidget={"status": args.status_id},
        agentPlanWidget={"content": plan, "readinessScore": args.readiness_score},
    )


def _widgets(**widgets: Json) -> Json:
    """Those that set something. GitLab refuses even an empty widget that the type or the tier lacks."""
    return {name: fields for name, widget in widgets.items() if (fields := given(**widget))}


async def _milestone(gitlab: GitLab, scope: Namespace, args: models.SaveWorkItem) -> Json:
    found = await milestone_id(gitlab, scope, args.milestone_id, args.milestone)
    return _widgets(milestoneWidget={"milestoneId": found})


def _distinct(ids: list[str]) -> list[str] | None:
    return list(dict.fromkeys(ids)) or None


def _day(text: str | None, name: str) -> str | None:
    try:
        return text and date.fromisoformat(text).isoformat()
    except ValueError:
        raise invalid(f"{name} is not a day of the calendar.") from None


def _link_target(value: str | int) -> str | int:
    """An iid, or a global ID."""
    text = str(value).strip()
    if found := re.fullmatch(r"#?([0-9]{1,18})", text):
        return int(found[1])
    if not re.fullmatch(r"gid://gitlab/WorkItem/[0-9]+", text):
        raise invalid("Each of work_items_ids must be an iid, such as 42, or a global ID: gid://gitlab/WorkItem/<id>.")
    return text
