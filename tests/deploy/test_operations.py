"""docs/guides/operations.md and deploy/alerts.yaml describe what a gateway really serves and logs."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.issuer import Issuer
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/guides/operations.md").read_text(encoding="utf-8")
ALERTS = (ROOT / "deploy" / "alerts.yaml").read_text(encoding="utf-8")
TOKEN = {"Authorization": "Bearer the-agents-token"}


def block(language):
    [text] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)
    return text


@pytest.fixture(scope="module")
def gateway(module_lab, tmp_path_factory):
    service = module_lab.service(manifest(tool()))
    (pin := tmp_path_factory.mktemp("pins") / "pin.json").write_text(json.dumps(manifest(bundle_id="pinned")))
    jwt = Issuer(service).settings()["auth"]["jwt"]
    gateway = module_lab.gateway(
        service.bundle(),
        service.bundle("pinned", pinnedFile=str(pin)),
        auth={"tokens": [{"subject": "agent", "token": "the-agents-token"}], "jwt": jwt},
        publicUrl="http://127.0.0.1/mcp",
        redisUrl=module_lab.redis().url,
        rateLimits=[{"tools": ["*"], "calls": 10, "perSeconds": 1}],
        admin={"port": 0},
    )
    gateway.call("echo", headers=TOKEN)
    assert gateway.request("tools/list").status_code == 401
    return gateway


@pytest.fixture(scope="module")
def samples(gateway):
    [listening] = eventually(lambda: gateway.events("admin_listening"))
    text = gateway.http.get(listening["url"].rstrip("/") + "/metrics").text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_every_metric_that_is_named_is_served(samples):
    named = set(re.findall(r"\bbundlegate_\w+", PAGE + ALERTS))
    assert "bundlegate_snapshot_stale" in named
    assert named - {sample.name for sample in samples} == set()


def test_alerts_select_and_group_by_labels_that_exist(samples):
    labels = {sample.name: set(sample.labels) for sample in samples}
    [group] = YAML(typ="safe").load(ALERTS)["groups"]
    for expression in (rule["expr"] for rule in group["rules"]):
        used = {*re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", expression)))}
        used |= {*re.findall(r'(\w+)=~?"', expression)}
        for name in re.findall(r"bundlegate_\w+", expression):
            assert used <= labels[name], expression


def test_example_audit_line_has_the_real_fields(gateway):
    [line] = gateway.events("tool_call")
    example = json.loads(block("json"))
    assert [(key, type(value)) for key, value in example.items()] == [(key, type(value)) for key, value in line.items()]
