"""What running and starting replicas do when a source renames its tools, and how the operator ends that."""

import json
import signal
import threading

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.catalog.admission.test_changing_sources import api
from tests.gateway.registry.test_redis import key, stored
from tests.support.reloading import Reloading
from tests.support.waiting import eventually

BEFORE = api("GET /flows list", "POST /drafts create_1", "DELETE /flows drop")
AFTER = api("GET /flows list", "POST /payments create_1", "POST /drafts create_2", "DELETE /flows remove")


@pytest.fixture
def service(lab):
    service = lab.service()
    service.routes["/doc"] = BEFORE
    return service


def bundle(service, **settings):
    return {"id": "test", "openapiUrl": f"{service.url}/doc", **settings}


def critical(operator):
    return {each["kind"]: each["message"] for each in operator.status()["attention"] if each["severity"] == "critical"}


def routes_called(operator, service, name):
    assert not operator.gateway.call(name)["isError"]
    return [seen.path for seen in service.seen if seen.path != "/doc"]


def test_running_replica_keeps_its_list_until_a_reload_mends_the_setting(lab, service):
    operator = Reloading(lab, bundle(service, include=["*"], exclude=["drop"]))
    operator.refresh()
    service.routes["/doc"] = AFTER
    operator.refresh()
    assert set(operator.gateway.names()) == {"list", "create_1"}
    assert 'Replace it with "DELETE /flows"' in critical(operator)["update-refused"]
    operator.reload(bundle(service, include=["*"], exclude=["DELETE /flows"]))
    eventually(lambda: set(operator.gateway.names()) == {"list", "create_1", "create_2"})
    eventually(lambda: not critical(operator))


def test_replica_that_starts_with_nothing_withholds_the_writes_until_a_reload(lab, service):
    service.routes["/doc"] = AFTER
    operator = Reloading(lab, bundle(service, include=["*"], exclude=["drop"]))
    assert operator.gateway.names() == ["list"]
    assert "withholds remove (DELETE " in critical(operator)["unsafe-setting"]
    assert "Unsafe setting" in operator.page("/")
    assert eventually(lambda: operator.gateway.events("setting_unsafe"))[0]["rule"] == "stale-setting"
    operator.reload(bundle(service, include=["*"], exclude=["remove"]))
    assert (set(operator.gateway.names()), critical(operator)) == ({"list", "create_1", "create_2"}, {})


def test_fetch_that_is_faster_than_redis_is_still_compared_with_the_stored_copy(lab, service):
    redis, settings = lab.redis(), bundle(service, include=["create_1"])
    redis.client.set(key(settings), stored(BEFORE))
    redis.process.send_signal(signal.SIGSTOP)

    def answer_before_redis(_):
        threading.Timer(0.5, redis.process.send_signal, [signal.SIGCONT]).start()
        return AFTER

    service.routes["/doc"] = answer_before_redis
    operator = Reloading(lab, settings, redisUrl=redis.url)
    assert "now stands for POST /payments" in eventually(lambda: critical(operator).get("update-refused"))
    assert routes_called(operator, service, "create_1") == ["/drafts"]
    assert redis.client.get(key(settings)).decode() == stored(BEFORE)


def test_stored_copy_confirms_a_numbered_name_for_later_updates(lab, service):
    redis, settings = lab.redis(), bundle(service, include=["create_1", "GET *"])
    redis.client.set(key(settings), stored(BEFORE))
    service.routes["/doc"] = api("GET /more more", "POST /drafts create_1")
    operator = Reloading(lab, settings, redisUrl=redis.url)
    eventually(lambda: set(operator.gateway.names()) == {"more", "create_1"})
    eventually(lambda: b"/more" in redis.client.get(key(settings)))


def test_list_with_an_unconfirmed_name_is_not_stored_for_the_next_replica_to_trust(lab, service):
    redis, settings = lab.redis(), bundle(service, include=["create_1", "list"])
    other = bundle(service) | {"id": "other", "namePrefix": "o_"}
    service.routes["/doc"] = AFTER
    operator = Reloading(lab, settings, other, redisUrl=redis.url)
    operator.refresh()
    eventually(lambda: redis.client.get(key(other)))
    assert 'write "POST /payments"' in critical(operator)["unsafe-setting"]
    assert (set(operator.gateway.names()), redis.client.get(key(settings))) == ({"list", "o_list"}, None)
    operator.reload(bundle(service, include=["POST /drafts"]))
    assert operator.gateway.names() == ["create_2"]
    eventually(lambda: redis.client.get(key(settings)))


def test_pin_confirms_a_numbered_name_and_a_new_pin_may_not_move_it(lab, service, tmp_path):
    (pin := tmp_path / "pin.json").write_text(json.dumps(BEFORE))
    (later := tmp_path / "later.json").write_text(json.dumps(AFTER))
    settings = bundle(service, include=["create_1"], pinnedFile=str(pin))
    service.routes["/doc"] = AFTER
    operator = Reloading(lab, settings)
    assert "now stands for POST /payments" in eventually(lambda: critical(operator).get("update-refused"))
    assert "setting-moved" in operator.refusal(settings | {"pinnedFile": str(later)})
    assert routes_called(operator, service, "create_1") == ["/drafts"]
    operator.reload(settings | {"pinnedFile": str(later), "include": ["POST /drafts"]})
    assert operator.gateway.names() == ["create_2"]


@pytest.mark.parametrize(
    ("settings", "rule"),
    [({"include": ["create_1"]}, "numbered-name"), ({"include": ["*"], "exclude": ["purge"]}, "stale-setting")],
)
def test_check_tells_what_a_replica_that_starts_would_withhold(service, tmp_path, settings, rule):
    (file := tmp_path / "config.json").write_text(json.dumps({"bundles": [bundle(service, **settings)]}))
    run = CliRunner().invoke(main, ["check", "--config", str(file), "--strict"])
    assert run.exit_code == 1
    assert rule in run.stdout
    assert "withholds" in run.stdout


def test_confirmed_name_stays_published_while_an_edit_waits_for_its_pin(lab, service, tmp_path):
    redis, settings = lab.redis(), bundle(service, include=["create_1", "list"])
    redis.client.set(key(settings), stored(BEFORE))
    operator = Reloading(lab, settings, redisUrl=redis.url)
    operator.refusal(settings | {"exclude": ["list"], "pinnedFile": str(tmp_path / "absent.json")})
    assert operator.gateway.names() == ["create_1"]
