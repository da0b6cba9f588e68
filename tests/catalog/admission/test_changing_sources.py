"""A source that renames, renumbers or moves its tools cannot change what the settings publish."""

import gzip
import json

import pytest

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.config.loading import config_of
from bundlegate.gateway.registry.configured_bundles import configured_bundles
from bundlegate.sources.kinds import sources_of
from tests.catalog.admission.judging import BUNDLE
from tests.sources.openapi.documents import ORIGIN, document, operation, parameter
from tests.support.manifests import manifest, tool
from tests.support.needs import outside_data

REST = {"id": "test", "openapiUrl": f"{ORIGIN}/openapi.json", "include": ["*"]}
TENANT = {"fixedArguments": {"tenant": "ours"}}
READ, WRITE = ({"annotations": {"readOnlyHint": hint}} for hint in (True, False))


def api(*lines):
    """Each line is a method, a path and a name, and then its query parameters and its #tags."""
    paths = {}
    for method, path, name, *rest in map(str.split, lines):
        parameters = [parameter(each) for each in rest if each[0] != "#"]
        tags = [each[1:] for each in rest if each[0] == "#"]
        paths.setdefault(path, {})[method.lower()] = operation(*parameters, name=name, tags=tags)
    return document(paths)


def judged(source, earlier=None, base=REST, **settings):
    config = config_of({"bundles": [base | settings]})
    [configured] = configured_bundles(config, sources_of(config)).values()
    return configured.admitted(source if isinstance(source, bytes) else json.dumps(source).encode(), earlier)


def served(verdict):
    assert not isinstance(verdict, Refusal), verdict.findings
    return [each.name for each in verdict.tools]


def message_of(verdict, rule):
    [message] = [found.message for found in verdict.findings if found.rule == rule]
    return message


def refusal_until_mended(old, new, settings, mended, base=REST):
    """The refusal's message, and what is served once a reload has judged the old list again and fetched the new."""
    first = judged(old, None, base, **settings)
    refusal = judged(new, first, base, **settings)
    assert isinstance(refusal, Refusal)
    reloaded = judged(old, first, base, **settings | mended)
    return message_of(refusal, "setting-moved"), served(judged(new, reloaded, base, **settings | mended))


CHANGES = {
    "excluded name is renamed": (
        ["DELETE /a drop"], ["DELETE /a remove"],
        {"exclude": ["drop"]}, 'Replace it with "DELETE /a"', {"exclude": ["DELETE /a"]}, [],
    ),
    "excluded name is renamed, and mended by name": (
        ["DELETE /a drop", "POST /b add"], ["DELETE /a remove", "POST /b add"],
        {"exclude": ["drop"]}, '"DELETE /a"', {"exclude": ["remove"]}, ["add"],
    ),
    "excluded operation is removed": (
        ["DELETE /a drop", "POST /b add"], ["POST /b add"],
        {"exclude": ["drop"]}, "Remove it from exclude", {"exclude": []}, ["add"],
    ),
    "excluded name goes to another operation": (
        ["DELETE /a drop", "DELETE /b purge"], ["DELETE /a purge", "DELETE /b drop"],
        {"exclude": ["drop"]}, '"DELETE /a" or "DELETE /b"', {"exclude": ["DELETE /a"]}, ["drop"],
    ),
    "excluded wildcard loses one of two": (
        ["DELETE /a dropA", "DELETE /b dropB"], ["DELETE /a removeA", "DELETE /b dropB"],
        {"exclude": ["drop*"]}, 'Add "DELETE /a" to exclude', {"exclude": ["drop*", "DELETE /a"]}, [],
    ),
    "excluded tag is renamed": (
        ["POST /a add #admin"], ["POST /a add #Admin"],
        {"exclude": ["tag:admin"]}, '"POST /a"', {"exclude": ["tag:Admin"]}, [],
    ),
    "one operation leaves an excluded tag": (
        ["POST /a add #admin", "POST /b put #admin"], ["POST /a add", "POST /b put #admin"],
        {"exclude": ["tag:admin"]}, "or to include", {"include": ["*", "POST /a"]}, ["add"],
    ),
    "excluded route moves": (
        ["DELETE /flows/a drop"], ["DELETE /v2/flows/a drop"],
        {"exclude": ["DELETE /flows/*"]}, '"DELETE /v2/flows/a"', {"exclude": ["DELETE /v2/flows/*"]}, [],
    ),
    "one operation of an excluded route moves and is renamed": (
        ["DELETE /flows/a dropA", "DELETE /flows/b dropB"], ["DELETE /v2/flows/a dropV2", "DELETE /flows/b dropB"],
        {"exclude": ["DELETE /flows/*"]}, '"DELETE /v2/flows/a"',
        {"exclude": ["DELETE /flows/*", "DELETE /v2/flows/a"]}, [],
    ),
    "included read becomes a write": (
        ["GET /a sync"], ["POST /a sync"],
        {"include": ["sync"]}, "stood for GET /a, and now stands for POST /a", {"include": ["POST /a"]}, ["sync"],
    ),
    "included write gets another path": (
        ["POST /drafts create"], ["POST /payments create"],
        {"include": ["create"]}, '"POST /payments"', {"include": ["POST /payments"]}, ["create"],
    ),
    "included name gains a namesake": (
        ["POST /drafts create"], ["POST /payments create", "POST /drafts create_1"],
        {"include": ["create"]}, '"POST /drafts"', {"include": ["POST /drafts"]}, ["create_1"],
    ),
    "numbered read is renumbered": (
        ["GET /news get_1"], ["GET /salaries get_1", "GET /news get_2"],
        {"include": ["get_1"]}, '"GET /news"', {"include": ["GET /news"]}, ["get_2"],
    ),
    "key with fixed arguments is renamed": (
        ["GET /a find tenant"], ["GET /a search tenant"],
        {"overrides": {"find": TENANT}}, '"GET /a"', {"overrides": {"GET /a": TENANT}}, ["search"],
    ),
    "one operation leaves a route with fixed arguments": (
        ["GET /t/a find tenant", "GET /t/b list tenant"], ["GET /a find tenant", "GET /t/b list tenant"],
        {"overrides": {"GET /t/*": TENANT}}, 'the key "GET /a"',
        {"overrides": {"GET /t/*": TENANT, "GET /a": TENANT}}, ["find", "list"],
    ),
    "read-only hint goes to a write": (
        ["POST /search run"], ["POST /search find", "POST /jobs run"],
        {"overrides": {"run": READ}}, '"POST /search"', {"overrides": {"POST /search": READ}}, ["find", "run"],
    ),
    "GET that writes is renamed": (
        ["GET /reset reset"], ["GET /reset clear"],
        {"overrides": {"reset": WRITE}}, '"GET /reset"', {"overrides": {"GET /reset": WRITE}}, ["clear"],
    ),
    "argument that is fixed for all is renamed": (
        ["GET /a find tenant"], ["GET /a find org"],
        {"overrides": {"*": TENANT}}, "new name", {"overrides": {"*": {"fixedArguments": {"org": "ours"}}}}, ["find"],
    ),
    "argument that is fixed for all is renamed in one tool": (
        ["GET /a find tenant", "GET /b list tenant"], ["GET /a find org", "GET /b list tenant"],
        {"overrides": {"*": TENANT}}, '"org" is new',
        {"overrides": {"*": {"fixedArguments": {"tenant": "ours", "org": "ours"}}}}, ["find", "list"],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("old", "new", "settings", "advice", "mended", "names"), CHANGES.values(), ids=CHANGES)
def test_update_is_refused_until_the_edit_that_its_finding_gives(old, new, settings, advice, mended, names):
    message, afterwards = refusal_until_mended(api(*old), api(*new), settings, mended)
    assert advice in message
    assert afterwards == names


@pytest.mark.parametrize(
    ("old", "new", "settings", "names"),
    [
        (["DELETE /f/{id} drop"], ["DELETE /f/{flow_id} remove"], {"exclude": ["DELETE /f/{id}"]}, []),
        (["DELETE /f/{id} drop"], ["DELETE /f/{flow_id} drop"], {"include": ["drop"]}, ["drop"]),
        (["POST /a make_1"], ["POST /b make_1", "POST /a make_2"], {"include": ["POST /a"]}, ["make_2"]),
        (["POST /a make"], ["POST /a make", "POST /b make_1"], {"include": ["make"]}, ["make"]),
        (["GET /a find"], ["GET /v2/a find"], {"include": ["find"]}, ["find"]),
        (["DELETE /a drop"], ["DELETE /v2/a drop"], {"exclude": ["drop"]}, []),
        (["DELETE /f/a x", "DELETE /f/b y"], ["DELETE /f/a x", "POST /g z"], {"exclude": ["DELETE /f/*"]}, ["z"]),
        (["GET /a find", "POST /b add"], ["GET /a find"], {"include": ["find", "add"]}, ["find"]),
        (["GET /a find"], ["GET /a search"], {"overrides": {"find": {"description": "Finds."}}}, ["search"]),
        (
            ["GET /a x tenant", "GET /b y tenant"],
            ["GET /a x", "GET /b y tenant"],
            {"overrides": {"*": TENANT}},
            ["x", "y"],
        ),
        (["POST /a add"], ["POST /a add", "POST /b put"], {"exclude": ["*secret*", "DELETE *"]}, ["add", "put"]),
    ],
)
def test_harmless_update_is_served(old, new, settings, names):
    assert served(judged(api(*new), judged(api(*old), **settings), **settings)) == names


SHOP = api("GET /a find tenant", "GET /b count", "POST /c add #shop", "POST /d pay tenant", "DELETE /e remove")


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"exclude": ["drop"]}, ["find", "count"]),
        ({"exclude": ["tag:admin"]}, ["find", "count"]),
        ({"exclude": ["DELETE /flows/*"]}, ["find", "count"]),
        ({"exclude": ["drop"], "include": ["tag:shop", "DELETE *", "POST /d", "find"]}, ["find", "pay"]),
        ({"overrides": {"search": TENANT}}, ["count", "add", "remove"]),
        ({"overrides": {"reset": WRITE}}, ["add", "pay", "remove"]),
        ({"overrides": {"*": {"fixedArguments": {"org": "ours"}}}}, ["count", "add", "remove"]),
    ],
)
def test_start_with_a_restriction_that_matches_nothing_withholds_what_it_may_have_meant(settings, names):
    bundle = judged(SHOP, **settings)
    assert served(bundle) == names == list(bundle.claims)
    assert len(bundle.not_included) == 5 - len(names)
    assert "withholds" in message_of(bundle, "stale-setting")
    assert served(judged(SHOP | {"x-build": 2}, bundle, **settings)) == names


def test_fixed_argument_that_only_an_unpublished_tool_takes_withholds_nothing():
    bundle = judged(api("GET /a find tenant", "GET /b list q"), exclude=["find"], overrides={"*": TENANT})
    assert (served(bundle), bundle.findings) == (["list"], ())


NUMBERED = api("POST /notes create", "POST /drafts create_1", "GET /news get_1 tenant", "GET /pay get_2 tenant")


@pytest.mark.parametrize(
    ("settings", "names", "route"),
    [
        ({"include": ["create_1", "get_1"]}, ["get_1"], "POST /drafts"),
        ({"include": ["create"]}, [], "POST /notes"),
        ({"exclude": ["create_1"]}, ["get_1", "get_2"], "POST /drafts"),
        ({"include": ["POST *"], "overrides": {"create_1": READ}}, ["create"], "POST /drafts"),
        ({"include": ["draft"], "overrides": {"create_1": {"name": "draft"}}}, [], "POST /drafts"),
        ({"include": ["GET *"], "overrides": {"get_1": TENANT}}, ["get_1"], "GET /news"),
    ],
)
def test_numbered_name_without_a_history_needs_its_route(settings, names, route):
    bundle = judged(NUMBERED, **settings)
    assert served(bundle) == names
    assert f'write "{route}" in its place' in message_of(bundle, "numbered-name")
    assert served(judged(NUMBERED | {"x-build": 2}, bundle, **settings)) == names


@pytest.mark.parametrize("include", [["POST *"], ["create*"], ["POST /notes", "POST /drafts", "create_1"]])
def test_numbered_writes_are_served_where_their_numbers_decide_nothing(include):
    assert served(judged(NUMBERED, include=include)) == ["create", "create_1"]


def test_renamed_tool_of_a_manifest_stays_out():
    old, new = (manifest(tool("find", **READ), tool("add"), tool(name)) for name in ("drop", "remove"))
    message, afterwards = refusal_until_mended(old, new, {"exclude": ["drop"]}, {"exclude": ["remove"]}, BUNDLE)
    assert '(new: "remove")' in message
    assert afterwards == ["find", "add"]
    assert served(judged(new, None, BUNDLE, exclude=["drop"])) == ["find"]
    assert refusal_until_mended(old, new, {"exclude": ["dr*"]}, {"exclude": ["rem*"]}, BUNDLE)[1] == ["find", "add"]


@pytest.mark.parametrize(("settings", "names"), [({"exclude": ["drop"]}, []), ({"include": ["drop"]}, ["remove"])])
def test_manifest_may_rename_a_tool_that_keeps_its_old_name_as_an_alias(settings, names):
    first = judged(manifest(tool("drop")), None, BUNDLE, **settings)
    assert served(judged(manifest(tool("remove", meta={"aliases": ["drop"]})), first, BUNDLE, **settings)) == names


def test_included_read_of_a_manifest_does_not_become_a_write():
    old, new = manifest(tool("sync", **READ)), manifest(tool("sync"))
    message, afterwards = refusal_until_mended(old, new, {"include": ["sync"]}, {"include": []}, BUNDLE)
    assert "no longer marked read-only" in message
    assert afterwards == []
    assert served(judged(new, judged(new, None, BUNDLE, include=[]), BUNDLE, include=["sync"])) == ["sync"]


def test_upgrade_of_prefect_does_not_publish_the_excluded_delete():
    folder = outside_data("data/upgrade")
    old, new = (gzip.decompress((folder / f"prefect-{each}.json.gz").read_bytes()) for each in ("3.6", "3.10"))
    by_name, by_route = {"exclude": ["delete_flow_flows__id__delete"]}, {"exclude": ["DELETE /flows/{id}"]}
    message, afterwards = refusal_until_mended(old, new, by_name, by_route)
    assert 'Replace it with "DELETE /flows/{id}"' in message
    assert "create_flow" in afterwards
    assert "delete_flow" not in afterwards
    started = judged(new, **by_name)
    assert "read_flow" in served(started)
    assert all(each.read_only for each in started.tools)
