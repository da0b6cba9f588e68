"""While a valid file is not applied as a whole, a caller gets what both it and the running configuration give."""

import asyncio
import hashlib
import json
import random
import signal
import threading

import httpx
import pytest

from bundlegate.core.offload import admitting
from bundlegate.gateway.process import running_gateway
from bundlegate.gateway.reloading import Reloader
from bundlegate.listener import bind
from tests.gateway.test_reloading import BOTH, CHANGED, parts, shared, tokens  # noqa: F401 - fixtures
from tests.sources.mcp.raw_hosts import AUTH, Client, Host, is_running
from tests.sources.openapi.documents import parameter, single
from tests.support.gateway import ERAS, rpc
from tests.support.issuer import JWKS_PATH, Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.sse import listening
from tests.support.waiting import eventually, free_port

ANN, BOB = bearer("ann-token"), bearer("bob-token")
BAD_RULES = {"rules": ["absent.json"]}


def status_of(gateway, **options):
    return gateway.request("tools/list", **options).status_code


@pytest.mark.parametrize("cause", ["pin", "rules", "certificate", "keys", "clash", "lost list"])
def test_a_refused_file_revokes_and_grants_nothing(lab, parts, cause):  # noqa: F811
    operator, gateway, service = parts
    rival = lab.service(manifest(tool("echo"), tool("more"), bundle_id="other"))
    other = rival.bundle("other", exclude=["echo"])
    operator.reload(service.bundle(), other, auth=tokens(ann=[], bob=[]))
    eventually(lambda: "more" in gateway.names(headers=ANN))
    settings, issuer = {"auth": tokens(ann=[], cat=[])}, Issuer(lab.service())
    change, more, words = {
        "pin": ({"pinnedFile": "absent.json"}, {}, "pinnedFile"),
        "rules": ({}, BAD_RULES, "absent.json"),
        "certificate": ({"baseEndpoint": "https://127.0.0.1:1", "tls": {"caFile": "absent.pem"}}, {}, "caFile"),
        "keys": ({}, issuer.settings({"jwksUrl": f"http://127.0.0.1:{free_port()}"}, **settings["auth"]), "no keys"),
        "clash": ({"exclude": []}, {}, "name-taken"),
        "lost list": ({"namePrefix": "misspelt_"}, {}, "would lose its list"),
    }[cause]
    with listening(gateway, ERAS[0], headers=BOB) as revoked, listening(gateway, ERAS[1], headers=ANN) as kept:
        assert words in operator.refusal(service.bundle(exclude=["drop"]), other | change, **settings | more)
        assert [status_of(gateway, headers=each) for each in (BOB, bearer("cat-token"))] == [401, 401]
        assert list(revoked.messages()) == []
        assert kept.message()["method"] == CHANGED
    assert gateway.names(headers=ANN) == ["echo", "more"]
    assert "Unknown tool" in gateway.request("tools/call", {"name": "drop"}, headers=ANN).text
    digest = hashlib.sha256(operator.file.read_bytes()).hexdigest()
    assert gateway.events("config_refused")[-1]["pendingDigest"] == gateway.events("config_pending")[-1]["digest"]
    assert gateway.events("config_pending")[-1]["digest"] == digest
    assert operator.status()["configuration"]["pendingDigest"] == digest
    assert (operator.bundle()["serving"]["tools"], operator.bundle()["serving"]["withdrawnTools"]) == (1, ["drop"])
    assert f"the new file ({digest[:12]}) removes is gone already" in operator.page()
    assert ">being removed</span>" in operator.request("/tools").text


def test_a_revocation_outlasts_a_new_list_and_an_invalid_file_but_not_a_valid_one(parts):  # noqa: F811
    operator, gateway, service = parts
    operator.reload(auth=tokens(ann=[], bob=[]))
    operator.refusal(service.bundle(exclude=["dr*"]), auth=tokens(ann=[]), **BAD_RULES)
    operator.refusal(colour="red")
    service.manifest = manifest(*map(tool, [*BOTH, "drain", "more"]))
    operator.refresh()
    assert (gateway.names(headers=ANN), status_of(gateway, headers=BOB)) == (["echo", "more"], 401)
    operator.refusal(auth=tokens(ann=[], bob=[]), **BAD_RULES)
    assert gateway.names(headers=BOB) == [*BOTH, "drain", "more"]


def test_no_admission_and_no_earlier_reload_delays_a_revocation(lab, tmp_path):
    service, file, released = lab.service(manifest(*map(tool, BOTH))), tmp_path / "config.json", threading.Event()

    def write(*people, **settings):
        auth = tokens(**{who: [] for who in people})
        file.write_text(json.dumps({"bundles": [service.bundle(**settings)], "auth": auth}))

    def names(port, who):
        body, url = rpc("tools/list")[0], f"http://127.0.0.1:{port}/mcp"
        reply = httpx.post(url, json=body, headers=bearer(f"{who}-token"), trust_env=False).json()
        return [each["name"] for each in reply["result"]["tools"]] if "result" in reply else None

    async def scenario(listener):
        async def until(**expected):
            port = listener.getsockname()[1]
            await asyncio.to_thread(eventually, lambda: {who: names(port, who) for who in expected} == expected)

        write("ann", "bob", "cat")
        with file.open("rb") as opened:
            reloader = Reloader(opened, {})
        async with running_gateway(reloader.first_config(), listener) as gateway:
            reloads = asyncio.create_task(reloader.keep_current(gateway))
            await until(ann=BOTH, bob=BOTH)
            admission = asyncio.create_task(admitting(released.wait, 60))
            try:
                write("ann", "cat", "dan")
                reloader.ask()
                await until(bob=None, dan=None, cat=BOTH)
                write("ann", "eve", exclude=["drop"])
                reloader.ask()
                await until(ann=["echo"], cat=None, eve=None)
                assert not admission.done()
                released.set()
                await until(eve=["echo"], dan=None)
                assert gateway.config_status.reloads == 1
            finally:
                released.set()
                reloads.cancel()
                await asyncio.wait([reloads, admission])

    with bind("127.0.0.1", 0) as listener:
        asyncio.run(scenario(listener))


def test_a_pin_that_is_being_written_does_not_delay_a_revocation(parts, tmp_path):  # noqa: F811
    (operator, gateway, service), pin = parts, tmp_path / "pin.json"
    pin.write_text(json.dumps(service.manifest))
    bundle = service.bundle(pinnedFile=str(pin))
    operator.reload(bundle, auth=tokens(ann=[], bob=[]))
    with pin.open("a") as writer:
        operator.file.write_text(operator.text(bundle, auth=tokens(ann=[])))
        eventually(lambda: print(file=writer, flush=True) or status_of(gateway, headers=BOB) == 401)
        count = len(gateway.events("config_reloaded"))
    eventually(lambda: len(gateway.events("config_reloaded")) > count)


def test_an_issuer_or_its_keys_are_distrusted_at_once(lab, parts):  # noqa: F811
    (operator, gateway, _), first, second = parts, Issuer(lab.service()), Issuer(lab.service())
    old, of_second = bearer(first.token()), bearer(second.token())
    with_new_key = bearer(first.token(key=second.keys[0]))
    operator.reload(**first.settings())
    for settings, expected in [
        (second.settings(), [401, 401, 401]),
        (first.settings({"audience": "another"}), [401, 401, 401]),
        (first.settings({"jwksUrl": second.url + JWKS_PATH}), [401, 401, 401]),
        (first.settings({"jwksUrl": f"http://127.0.0.1:{free_port()}"}), [200, 401, 401]),
        ({"auth": tokens(ann=[])}, [401, 401, 401]),
    ]:
        operator.refusal(**settings, **BAD_RULES)
        assert [status_of(gateway, headers=each) for each in (old, of_second, with_new_key)] == expected


def test_a_refusal_names_the_scopes_as_the_files_do(lab, parts):  # noqa: F811
    (operator, gateway, _), issuer = parts, Issuer(lab.service())
    operator.reload(**issuer.settings(), access=[{"tools": ["*"], "scopes": ["a"]}])
    operator.refusal(**issuer.settings(), access=[{"tools": ["*"], "scopes": ["b"]}], **BAD_RULES)
    reply = gateway.request("tools/call", {"name": "echo"}, headers=bearer(issuer.token(scp=["a", "b (pending)"])))
    assert (reply.status_code, 'scope="a b"' in reply.headers["www-authenticate"]) == (403, True)


def test_hosts_origins_and_the_admin_token_narrow_at_once(parts):  # noqa: F811
    operator, gateway, _ = parts

    def allowing(*names):
        return {"allowedHosts": list(names), "allowedOrigins": [f"https://{name}" for name in names]}

    operator.reload(**allowing("a.test", "b.test"), admin={"port": 0, "token": "old"})
    operator.refusal(**allowing("b.test", "c.test"), admin={"port": 0, "token": "new"}, **BAD_RULES)
    for header, start in (("Host", ""), ("Origin", "https://")):
        assert [status_of(gateway, headers={header: f"{start}{name}.test"}) for name in "abc"] == [403, 200, 403]
    assert [operator.request("/status", headers=bearer(each)).status_code for each in ("old", "new")] == [401, 200]


def test_resources_sessions_and_programs_go_with_the_right(lab, parts):  # noqa: F811
    listed = [{"uri": f"note://{name}", "name": name} for name in ("secret", "open")]
    script = {"resources": listed, "resourceTemplates": [{"uriTemplate": "note://{name}", "name": "notes"}]}
    (operator, gateway, service), host = parts, Host(lab, "stdio", script=script)
    operator.reload(service.bundle(), host.bundle, auth=AUTH)
    ann, bob, headers = Client(operator, "ann"), Client(operator, "bob"), bearer(AUTH["tokens"][0]["token"])
    eventually(lambda: ann.tools(host))
    kept, revoked, fewer = ann.text(host), bob.text(host), {"auth": {"tokens": AUTH["tokens"][:1]}, **BAD_RULES}
    operator.refusal(service.bundle(), host.bundle | {"exclude": ["secret"]}, **fewer)
    assert [each["uri"] for each in gateway.result("resources/list", headers=headers)["resources"]] == ["note://open"]
    assert "not found" in gateway.request("resources/read", {"uri": "note://secret"}, headers=headers).text
    assert not host.seen("resources/read")
    eventually(lambda: not is_running(revoked))
    assert ann.text(host) == kept
    operator.refusal(service.bundle(), **fewer)
    eventually(lambda: not is_running(kept))


def test_a_call_that_waits_for_its_tool_is_judged_again(lab, parts):  # noqa: F811
    (operator, gateway, service), released = parts, threading.Event()
    listed = service.manifest
    operator.reload(service.bundle(exclude=["drop"]), auth=tokens(ann=[], bob=[]))
    operator.refresh()
    fetches, calls, replies = len(service.fetches), len(service.calls), []
    service.manifest = lambda _: released.wait(30) and listed
    call = threading.Thread(target=lambda: replies.append(gateway.request("tools/call", {"name": "drop"}, headers=BOB)))
    call.start()
    eventually(lambda: len(service.fetches) > fetches)
    operator.file.write_text(operator.text(service.bundle(), auth=tokens(ann=[])))
    operator.verdict_on(lambda: gateway.process.send_signal(signal.SIGHUP))
    released.set()
    call.join()
    assert ("error" in replies[0].json(), len(service.calls)) == (True, calls)


NAMES = ["echo", "drop", "look", "rest_find", "rest_wipe"]
PATHS = ["/mcp", "/one", "/two"]


def any_configuration(chance, service, rest):
    def some(items, share=0.5):
        return [item for item in items if chance.random() < share]

    def patterns():
        return chance.sample([*NAMES, "*", "*", "rest_*", "*o*"], 2)

    def selection(*choices):
        include = {"include": some(choices, 0.7)} if chance.random() < 0.6 else {}
        return include | {"exclude": some(choices, 0.15)}

    bundles = [
        service.bundle(**selection("echo", "drop", "look")),
        *some([rest | selection("find", "tag:Risky", "POST /wipe")], 0.8),
    ]
    views = [
        {"path": path, "include": patterns(), "exclude": some(NAMES, 0.2), "readOnly": chance.random() < 0.2}
        for path in some(PATHS[1:], 0.8)
    ]
    if chance.random() < 0.15:
        return bundles, {"auth": "none", "views": views}
    auth = tokens(**{who: some("abc", 0.6) for who in ["ann", *some(["bob"], 0.7)]})
    auth["impliedScopes"] = dict(some([("a", ["b"]), ("b", ["c"])]))
    access = [{"tools": patterns(), "scopes": some("abc", 0.4)}, {"writes": True, "scopes": some("abc", 0.4)}]
    access = chance.choice(
        [None, [{"tools": ["*"], "scopes": ["b"]}], access, [*access, {"tools": ["*"], "scopes": []}]]
    )
    return bundles, {"auth": auth, "access": access, "views": views}


def rights(gateway):
    """Each caller, path and tool for which a call succeeds. The lists must say the same."""
    found = set()
    for who, path in ((who, path) for who in ("ann", "bob") for path in PATHS):
        options = {"headers": bearer(f"{who}-token"), "url": gateway.origin + path}
        listed = gateway.request("tools/list", **options).json().get("result", {"tools": []})["tools"]
        called = [name for name in NAMES if "result" in gateway.request("tools/call", {"name": name}, **options).json()]
        assert sorted(called) == sorted(each["name"] for each in listed)
        found |= {(who, path, name) for name in called}
    return found


def test_between_any_two_configurations_a_caller_gets_what_both_give(lab):
    service = lab.service(manifest(tool("echo"), tool("drop"), tool("look", annotations={"readOnlyHint": True})))
    paths = {
        "/find": {"get": {"operationId": "find", "summary": "Finds."}},
        "/wipe": {"post": {"operationId": "wipe", "summary": "Wipes.", "tags": ["Risky"]}},
    }
    service.routes["/api.json"] = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}
    rest = {"id": "rest", "openapiUrl": f"{service.url}/api.json", "namePrefix": "rest_"}
    operator, chance = Reloading(lab, service.bundle(), rest | {"include": ["*"]}), random.Random(9)
    before, kept, revoked, granted = rights(operator.gateway), 0, 0, 0
    for _ in range(40):
        bundles, settings = any_configuration(chance, service, rest)
        operator.refusal(*bundles, **settings, **BAD_RULES)
        between = rights(operator.gateway)
        operator.reload(*bundles, **settings)
        operator.refresh()
        after = rights(operator.gateway)
        assert between == before & after, (bundles, settings)
        kept, revoked, granted = kept + len(between), revoked + len(before - after), granted + len(after - before)
        before = after
    assert min(kept, revoked, granted) > 50


@pytest.mark.parametrize(
    "restriction", [{"identityHeaders": {"Sudo": "sub"}}, {"overrides": {"op": {"fixedArguments": {"tenant": "ours"}}}}]
)
def test_a_tool_waits_for_the_restriction_that_a_refused_file_gives_it(lab, restriction):
    service = lab.service()
    service.routes["/doc"] = single(parameter("tenant"))
    bundle = {"id": "rest", "openapiUrl": f"{service.url}/doc"}
    operator = Reloading(lab, bundle, auth=tokens(ann=[]))
    operator.refusal(bundle | restriction, auth=tokens(ann=[]), **BAD_RULES)
    assert operator.gateway.names(headers=ANN) == []
    operator.reload(bundle | restriction, auth=tokens(ann=[]))
    assert operator.gateway.names(headers=ANN) == ["op"]


def test_half_an_admin_token_in_a_file_that_was_cut_short_lets_nobody_in(lab):
    operator = Reloading(lab, bundle := lab.service(manifest(tool())).bundle(), admin={"port": 0, "token": "secret"})
    whole = f"port: 0\nbundles: [{json.dumps(bundle)}]\nadmin:\n  port: 0\n  token: secret\nallowedHosts: [a.test]\n"
    operator.file.write_text(whole)
    eventually(lambda: operator.gateway.events("config_reloaded"))
    operator.file.write_text(whole[: whole.index("ecret")])
    eventually(lambda: operator.gateway.events("config_refused"))
    assert [operator.request("/status", headers=bearer(each)).status_code for each in ("s", "secret")] == [401, 200]
