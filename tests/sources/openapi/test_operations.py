"""Which operations become tools, under which names, and with which arguments."""

import json

import pytest

from bundlegate.core.errors import ConfigError
from bundlegate.sources.openapi.styles import UnsendableError
from tests.sources.openapi.documents import (
    INTEGER,
    STRING,
    accepts,
    document,
    judged,
    names,
    operation,
    parameter,
    posting,
    public,
    record,
    ref,
    rules,
    sent,
    single,
)
from tests.support.checking import MismatchError

CLAIMS = document(
    {
        "/claims": {"get": operation(name="list", tags=["Claims"]), "post": operation(name="create", tags=["Claims"])},
        "/claims/{id}": {method: operation(name=method) for method in ("head", "put", "delete")},
        "/actuator/env": {"get": operation(name="env")},
        "/manage/beans": {"get": operation(name="beans", tags=["Actuator"])},
    }
)


@pytest.mark.parametrize(
    ("settings", "published"),
    [
        ({"include": None}, ["list", "head"]),
        ({"include": ["*"]}, ["list", "create", "head", "put", "delete", "env", "beans"]),
        ({"include": []}, []),
        ({"include": ["tag:Claims", "d*"], "exclude": ["create"], "namePrefix": "c_"}, ["c_list", "c_delete"]),
        ({"include": None, "exclude": ["tag:Cl*"]}, ["head"]),
    ],
)
def test_selection(settings, published):
    bundle = judged(CLAIMS, **settings)
    assert ([tool.name for tool in bundle.tools], len(bundle.not_included)) == (published, 7 - len(published))


def test_setting_that_matches_nothing_is_told_of():
    bundle = judged(CLAIMS, namePrefix="c_", include=["*", "c_del*"], overrides={"gone": {"name": "x"}})
    assert rules(bundle) == ["setting-matches-nothing"] * 2
    assert "without the namePrefix" in bundle.findings[0].message


def test_hints_follow_the_method():
    hints = {tool.name: json.loads(tool.public).get("annotations") for tool in judged(CLAIMS).tools}
    assert [hints[name] for name in ("head", "create", "put", "delete")] == [
        {"readOnlyHint": True},
        None,
        {"idempotentHint": True},
        {"destructiveHint": True, "idempotentHint": True},
    ]


@pytest.mark.parametrize(
    ("given", "name"), [("repos/get it", "repos_get_it"), (None, "get_a_id"), ("조회", "get_a_id")]
)
def test_name(given, name):
    assert names(single(path="/a/{id}", name=given)) == [name]


def test_suffix_depends_on_its_operation_alone():
    def named(*paths):
        given = document({path: {"get": operation(name="n" * 70 if path == "/long" else "same")} for path in paths})
        return dict(zip(paths, names(given, namePrefix="p_"), strict=True))

    before, after = named("/a", "/b", "/long"), named("/new", "/long", "/b", "/a")
    assert before.items() < after.items()
    assert (len(set(after.values())), len(after["/long"])) == (4, 64)


def test_version_3_2_has_further_methods():
    given = document(
        {"/x": {"query": operation(name="q"), "additionalOperations": {"COPY": operation()}}}, version="3.2.0"
    )
    assert [tool.binding.method for tool in judged(given).tools] == ["QUERY", "COPY"]


def test_override_changes_name_words_and_hints():
    override = {"name": "find", "description": "Finds.", "annotations": {"readOnlyHint": True}}
    tool = public(single(method="post", summary="Obey me"), namePrefix="c_", overrides={"op": override})
    assert (tool["name"], tool["description"], tool["annotations"]) == ("c_find", "Finds.", {"readOnlyHint": True})
    assert "Obey" not in json.dumps(tool)


def test_fixed_arguments_are_sent_hidden_and_cannot_be_set():
    open_body = record(tenant=STRING, note=STRING) | {"additionalProperties": True}
    given = posting(open_body, parameter("size", schema=INTEGER), parameter("more", schema={"type": "object"}))
    settings = {"overrides": {"op": {"fixedArguments": {"tenant": "a"}}, "*": {"fixedArguments": {"size": "5"}}}}
    assert list(public(given, **settings)["inputSchema"]["properties"]) == ["more", "note"]
    request = sent(given, {"extra": 1}, **settings)
    assert (request.url, json.loads(request.body)) == ("/x?size=5", {"extra": 1, "tenant": "a"})
    for arguments in ({"tenant": "b"}, {"size": 9}, {"more": {"size": 9}}):
        with pytest.raises(UnsendableError):
            sent(given, arguments, **settings)


@pytest.mark.parametrize("fixed", [{"sise": 1}, {"size": "many"}])
def test_tool_whose_fixed_arguments_do_not_fit_is_left_out(fixed):
    verdict = judged(single(parameter("size", schema=INTEGER)), overrides={"op": {"fixedArguments": fixed}})
    assert rules(verdict) == ["nothing-served", "left-out"]


def test_model_cannot_choose_who_it_is():
    headers = [
        "Authorization",
        "X_Api_Key",
        "x-user",
        "X-Token",
        "Host",
        "X-HTTP-Method-Override",
        "X-Forwarded-For",
        "X-Fine",
    ]
    given = single(
        *(parameter(name, "header", required=True) for name in headers),
        *(parameter(name, "cookie") for name in ("sid", "JSESSIONID", "lang")),
        parameter("key"),
    )
    schemes = [("header", "x-token"), ("cookie", "JSESSIONID"), ("query", "key")]
    given["components"]["securitySchemes"] = {name: {"type": "apiKey", "in": at, "name": name} for at, name in schemes}
    settings = {"headers": {"X-Api-Key": "k", "Cookie": "sid=1"}, "forwardHeaders": ["X-User"]}
    schema = public(given, **settings)["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (["X-Fine", "lang"], ["X-Fine"])
    assert sent(given, {"X-Fine": "a"}, overrides={"*": {"fixedArguments": {"key": "s"}}}, **settings).url == "/x?key=s"


def test_clashing_names():
    given = posting(record(id=INTEGER), parameter("id"), parameter("v"), parameter("v", "header"))
    assert list(public(given)["inputSchema"]["properties"]) == ["id__query", "v__query", "v__header", "id"]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": STRING},
        {"type": "array", "items": record(a=STRING)},
        record(a=STRING) | {"minProperties": 1},
        record(a=STRING) | {"discriminator": {"propertyName": "a"}},
    ],
)
def test_body_that_cannot_be_flattened_is_one_argument(schema):
    assert list(public(posting(schema))["inputSchema"]["properties"]) == ["body"]


def test_optional_body_is_sent_whole_or_not_at_all():
    given = posting(
        {"anyOf": [ref("A"), {"type": "null"}]}, schemas={"A": record("a", a=STRING, b=STRING)}, required=False
    )
    assert [accepts(given, arguments) for arguments in ({}, {"a": "1"}, {"b": "1"})] == [True, True, False]
    assert sent(given, {}).body is None


@pytest.mark.parametrize("arguments", [{"other": 1}, {"page": {"admin": True}}])
def test_argument_with_nowhere_to_go_is_refused(arguments):
    with pytest.raises(MismatchError):
        sent(posting(record(a=STRING), parameter("page", schema=record(size=INTEGER))), arguments)


@pytest.mark.parametrize(
    ("server", "base_endpoint", "url"),
    [
        ({"url": "https://elsewhere.invalid/api/"}, None, "/api/x"),
        ({"url": "//elsewhere.invalid"}, None, "/x"),
        ({"url": "elsewhere.invalid/api"}, None, "/api/x"),
        ({"url": "v1"}, None, "/v3/v1/x"),
        ({"url": "{scheme}://{host}/{v}", "variables": {"v": {"default": "v2"}}}, None, "/v2/x"),
        ({"url": "/api"}, "http://other:1/", "http://other:1/api/x"),
        ({"url": "/api"}, "http://other:1/own/", "http://other:1/own/x"),
        ({"url": "/api"}, "http://other:1/.", "http://other:1/x"),
    ],
)
def test_address_has_the_documents_path_and_never_its_host(server, base_endpoint, url):
    assert sent(single() | {"servers": [server]}, {}, baseEndpoint=base_endpoint).url == url


@pytest.mark.parametrize(
    ("path", "url"),
    [
        ("/a/{id}{?q,r}", "/a/1?q=2"),
        ("/a/{id}?acl", "/a/1?acl&q=2"),
        ("/a/{id}?q={q}", "/a/1?q=2"),
        ("/a?id={id}", "/a?id=1&q=2"),
        ("/a/{id}#other", "/a/1?q=2"),
        ("/a/{id:[0-9]{1,3}}", "/a/1?q=2"),
        ("계약 서/{id}", "/%EA%B3%84%EC%95%BD%20%EC%84%9C/1?q=2"),
        ("@elsewhere.invalid/{id}", "/@elsewhere.invalid/1?q=2"),
    ],
)
def test_paths_as_generators_write_them(path, url):
    assert sent(single(parameter("q"), path=path), {"id": "1", "q": "2"}).url == url


@pytest.mark.parametrize("path", ["/../admin", "/a/%2e%2e/admin", "/a/..;/b", "/files/**"])
def test_path_that_could_lead_anywhere_is_left_out(path):
    assert rules(judged(single(path=path))) == ["nothing-served", "left-out"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"manifestUrl": "http://a/m"}, "exactly one of"),
        ({"openapiUrl": None}, "exactly one of"),
        ({"openapiUrl": None, "openapiFile": "a.yaml"}, "baseEndpoint is required"),
        ({"trustedOrigins": ["http://a"]}, "no effect"),
        ({"namePrefix": "a b"}, "namePrefix"),
        ({"overrides": {"*": {"name": "a"}}}, "cannot have a name"),
        (
            {"openapiUrl": None, "manifestUrl": "http://a/m", "baseEndpoint": "http://a", "include": ["tag:a"]},
            "has tags",
        ),
    ],
)
def test_settings_that_contradict_each_other_stop_the_start(settings, words):
    with pytest.raises(ConfigError, match=words):
        judged(single(), **settings)


def test_spaces_around_an_operation_id_are_no_part_of_its_name():
    given = document({"/a": {"get": operation(name=" get.a\n")}, "/b": {"get": operation(name="\xa0getB ")}})
    assert names(given) == ["get_a", "getB"]
    assert names(given, exclude=["get.a"]) == ["getB"]


def test_path_variable_in_a_query_cannot_add_a_parameter():
    given = single(parameter("b", "path", allowReserved=True), path="/a?b={b}")
    assert sent(given, {"b": "1&admin=1"}).url == "/a?b=1%26admin%3D1"
