"""The rules between parameters. The schemas leave them out: some clients drop a tool with oneOf at its root."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from bundlegate_gitlab.errors import invalid

Arguments = Mapping[str, Any]
_CLEARING = {"description": "", "milestone_id": 0} | {
    name: [] for name in ("labels", "assignees", "assignee_ids", "reviewers", "reviewer_ids")
}
_FROM_ONE = {"work_item_iid", "merge_request_iid", "pipeline_id", "target_project_id", "namespace_id", "epic_id"}


class When(NamedTuple):
    holds: Callable[[Arguments], bool]
    wording: str


class Rule(NamedTuple):
    holds: Callable[[Arguments], bool]
    wording: str
    when: When | None = None
    each: str | None = None
    """The array on whose items the rule runs."""


def _given(arguments: Arguments, names: str) -> list[bool]:
    return [name in arguments for name in names.split()]


def _listed(names: str, word: str = "and") -> str:
    *others, last = names.split()
    return f"{', '.join(others)} {word} {last}" if others else last


def one(names: str, when: When | None = None) -> Rule:
    return Rule(lambda a: sum(_given(a, names)) == 1, f"Give exactly one of {_listed(names)}", when)


def some(names: str, when: When | None = None, each: str | None = None) -> Rule:
    return Rule(lambda a: any(_given(a, names)), f"Give {_listed(names, 'or')}", when, each)


def apart(names: str, each: str | None = None) -> Rule:
    return Rule(lambda a: sum(_given(a, names)) <= 1, f"Give at most one of {_listed(names)}", None, each)


def needs(names: str, when: When, each: str | None = None) -> Rule:
    return Rule(lambda a: all(_given(a, names)), f"Give {_listed(names)}", when, each)


def only(names: str, when: When, each: str | None = None) -> Rule:
    wording = f"Give {_listed(names, 'or')} only {when.wording}"
    return Rule(lambda a: when.holds(a) or not any(_given(a, names)), wording, None, each)


def url_or(*sets: str) -> Rule:
    wording = "Give url, or " + ", or ".join(map(_listed, sets))
    return Rule(lambda a: any(all(_given(a, names)) for names in ("url", *sets)), wording)


def is_(name: str, values: str) -> When:
    return When(lambda a: a.get(name) in values.split(), f"when {name} is {_listed(values, 'or')}")


def has(name: str) -> When:
    return When(lambda a: name in a, f"with {name}")


def lacks(name: str) -> When:
    return When(lambda a: name not in a, f"when there is no {name}")


def names_work_item(arguments: Arguments) -> bool:
    return "work_item_iid" in arguments or bool(re.search(r"/-/(work_items|issues|epics)/", arguments.get("url", "")))


_PROJECT = one("url project_id")
_NAMESPACE = one("url project_id group_id")
_MERGE_REQUEST = url_or("project_id merge_request_iid")
_WORK_ITEM = url_or("project_id work_item_iid", "group_id work_item_iid")
_ITEM_UPDATE = When(names_work_item, "when updating a work item")
_ITEM_CREATE = When(lambda a: not names_work_item(a), "when creating a work item")

RULES: dict[str, list[Rule]] = {
    "get_project": [_PROJECT],
    "fork_repository": [apart("namespace_id namespace_path")],
    "get_user": [one("username id me")],
    "search": [
        only("project_id", When(lambda a: a["scope"] != "projects", "when scope is not projects")),
        only("project_id group_id", When(lambda a: a["scope"] != "snippet_titles", "when scope is not snippet_titles")),
    ],
    "list_wiki_pages": [one("project_id group_id")],
    "add_branch": [some("url project_id")],
    "get_repository_file": [url_or("project_id file_path ref")],
    "list_repository_tree": [_PROJECT],
    "list_releases": [_PROJECT],
    "list_tags": [_PROJECT],
    "get_commit": [url_or("project_id commit_sha")],
    "list_commits": [_PROJECT],
    "add_commit": [
        _PROJECT,
        apart("start_branch start_sha"),
        apart("content old_str", each="actions"),
        needs("old_str", has("new_str"), each="actions"),
        needs("new_str", has("old_str"), each="actions"),
        only("old_str", is_("action", "update"), each="actions"),
        only("old_str", When(lambda a: a.get("encoding") != "base64", "when encoding is text"), each="actions"),
        some("content old_str", is_("action", "update"), each="actions"),
        needs("previous_path", is_("action", "move"), each="actions"),
        needs("execute_filemode", is_("action", "chmod"), each="actions"),
        Rule(lambda a: a.get("content") != "", "Leave out an empty content", is_("action", "move"), "actions"),
        Rule(lambda a: not a.get("content"), "Leave out content", is_("action", "delete chmod"), "actions"),
    ],
    "save_merge_request": [
        needs("title source_branch target_branch", lacks("merge_request_iid")),
        only("add_labels remove_labels state_event discussion_locked allow_collaboration", has("merge_request_iid")),
        apart("assignees assignee_ids"),
        apart("reviewers reviewer_ids"),
        apart("milestone milestone_id"),
    ],
    "get_merge_request": [_MERGE_REQUEST],
    "get_merge_request_notes": [_MERGE_REQUEST, apart("first last")],
    "list_merge_requests": [_NAMESPACE],
    "accept_merge_request": [_MERGE_REQUEST],
    "save_note": [
        url_or("project_id merge_request_iid", "project_id work_item_iid", "group_id work_item_iid"),
        apart("merge_request_iid work_item_iid"),
    ],
    "save_merge_request_review": [
        _MERGE_REQUEST,
        needs("body", _WITH_BODY := is_("method", "create_note reply_discussion create_diff_note")),
        only("body", _WITH_BODY),
        needs("discussion_id", _IN_THREAD := is_("method", "reply_discussion resolve_discussion")),
        only("discussion_id", _IN_THREAD),
        needs("resolved", is_("method", "resolve_discussion")),
        only("resolved", is_("method", "resolve_discussion")),
        only("internal", is_("method", "create_note")),
        some("old_path new_path", is_("method", "create_diff_note")),
        some("old_line new_line", is_("method", "create_diff_note")),
        only("old_path new_path old_line new_line", is_("method", "create_diff_note")),
        needs("comments", is_("method", "submit_review")),
        only("comments verdict summary summary_internal", is_("method", "submit_review")),
        some("old_line new_line", each="comments"),
        needs("new_line", When(lambda a: bool(a.get("suggestion")), "with suggestion"), each="comments"),
        only("sha", is_("method", "approve")),
    ],
    "save_pipeline": [
        needs("ref", lacks("pipeline_id")),
        one("url project_id", lacks("pipeline_id")),
        needs("action", has("pipeline_id")),
        needs("pipeline_id", has("action")),
        needs("name", is_("action", "update")),
        only("name", is_("action", "update")),
        one("url project_id", is_("action", "update")),
        Rule(lambda a: not (a.get("variables") or a.get("inputs")), "Give no variables or inputs", has("pipeline_id")),
    ],
    "get_work_item": [_WORK_ITEM, apart("notes_first notes_last")],
    "get_workitem_notes": [_WORK_ITEM, apart("first last")],
    "link_work_items": [_WORK_ITEM],
    "get_saved_view_work_items": [some("url project_id group_id")],
    "get_work_item_types": [some("url project_id group_id")],
    "list_work_items": [_NAMESPACE, apart("milestone_title milestone_wildcard_id")],
    "save_work_item": [
        _NAMESPACE,
        needs("title type_name", _ITEM_CREATE),
        only("type_name label_ids labels", _ITEM_CREATE),
        only("add_label_ids add_labels remove_label_ids remove_labels", _ITEM_UPDATE),
        only("state todo_action todo_id clear_weight", _ITEM_UPDATE),
        needs("todo_action", has("todo_id")),
    ],
    "list_duo_sessions": [apart("url project_id")],
    "save_vulnerability": [
        needs("severity comment", is_("action", "update_severity")),
        needs("project_full_path", is_("action", "create_issue")),
    ],
    "attach_scan_profile": [
        some("project_ids group_ids"),
        Rule(
            lambda a: len(a.get("project_ids", ())) + len(a.get("group_ids", ())) <= 100,
            "Give at most 100 IDs in project_ids and group_ids together",
        ),
    ],
}
RULES["update_merge_request"] = RULES["save_merge_request"]
RULES["create_merge_request"] = [
    Rule(lambda a: "merge_request_iid" not in a, "Leave out merge_request_iid, or update with save_merge_request"),
    *RULES["save_merge_request"],
]


def without_nulls(tool: str, arguments: Arguments) -> dict[str, Any]:
    """As in GitLab, a null counts as absent."""
    if tool == "manage_pipeline" and arguments.get("name", "") is None:
        raise invalid("name is null. Give a name to rename the pipeline, or leave name out to delete it.")
    return {name: value for name, value in arguments.items() if value is not None}


def without_blanks(arguments: Arguments, required: Collection[str]) -> dict[str, Any]:
    """Models fill unused parameters with "" or 0. One for which that would be harmful forbids it in its schema."""
    unused = (name for name, value in arguments.items() if value == "" or (name in _FROM_ONE and value == 0))
    blank = [name for name in unused if name not in (*required, "description")]
    kept = {name: value for name, value in arguments.items() if name not in blank}
    cleared = [name for name, value in _CLEARING.items() if arguments.get(name) == value]
    if blank and cleared and ("merge_request_iid" in kept or names_work_item(kept)):
        raise invalid(
            f"This would clear {_listed(' '.join(cleared))}, but the empty {blank[0]} suggests that unused parameters "
            "were filled in. Nothing was changed. Leave out every parameter that you do not mean to set or clear."
        )
    return kept


def broken_rules(tool: str, arguments: Arguments) -> Iterator[str]:
    for rule in RULES.get(tool, ()):
        items = enumerate(arguments.get(rule.each, ())) if rule.each else [(0, arguments)]
        for index, item in items:
            if (rule.when is None or rule.when.holds(item)) and not rule.holds(item):
                place = f"{rule.each}[{index}]: " if rule.each else ""
                yield f"{place}{rule.wording}{f' {rule.when.wording}' if rule.when else ''}."
