"""Dry runs against a kube-apiserver and an etcd of the test's own, and a search in its API. No kubeconfig is read."""

import contextlib
import json
import secrets
import ssl
import subprocess

import httpx
import pytest
import trustme

from tests.deploy.rendering import TARGETS, only, rendered
from tests.support.folding import folded_in
from tests.support.gateway import text_of
from tests.support.needs import program
from tests.support.waiting import eventually, free_port

NAMESPACE = "restricted"
PLURALS = {"NetworkPolicy": "networkpolicies"}
QUERIES = [
    "create a deployment",
    "list pods",
    "scale a stateful set",
    "read the log of a pod",
    "delete a namespace",
    "patch a daemon set",
    "replace a pod",
    "create a cron job",
    "update a config map",
    "create a service",
    "create a persistent volume",
    "create a custom resource definition",
]


def start(lab, name, options):
    process = subprocess.Popen([program(name), *(f"--{key}={value}" for key, value in options.items())], env={})
    lab.callback(process.wait)
    lab.callback(process.kill)
    return process


def start_etcd(lab, folder):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    options = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "unsafe-no-fsync": "true",
        "log-level": "error",
    }
    start(lab, "etcd", options)
    return clients


@pytest.fixture(scope="module")
def api(module_lab, tmp_path_factory):
    folder, authority, token = tmp_path_factory.mktemp("cluster"), trustme.CA(), secrets.token_hex()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n", encoding="utf-8")
    options = {
        "etcd-servers": start_etcd(module_lab, folder),
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",  # any other refuses a loopback address
        "secure-port": free_port(),
        "tls-cert-file": pem,
        "tls-private-key-file": pem,
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": pem,
        "service-account-signing-key-file": pem,
        "service-cluster-ip-range": "10.0.0.0/24",
        "disable-admission-plugins": "ServiceAccount",  # no controller runs that would make the default one
    }
    server = start(module_lab, "kube-apiserver", options)
    authority.configure_trust(context := ssl.create_default_context())
    url, headers = f"https://127.0.0.1:{options['secure-port']}", {"Authorization": f"Bearer {token}"}
    client = httpx.Client(base_url=url, headers=headers, verify=context, timeout=60, trust_env=False)
    module_lab.enter_context(client)

    def is_ready():
        assert server.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    eventually(is_ready, seconds=150)
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    client.post("/api/v1/namespaces", json={"metadata": {"name": NAMESPACE, "labels": labels}}).raise_for_status()
    return client


def dry_run(api, item):
    group = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
    plural = PLURALS.get(item["kind"], item["kind"].lower() + "s")
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    return api.post(f"{group}/namespaces/{NAMESPACE}/{plural}", params=params, json=item)


def pod_of(target):
    """Pod Security refuses pods. Of a Deployment it only warns."""
    template = only(target, "Deployment")["spec"]["template"]
    metadata = {"name": "replica", **template["metadata"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


@pytest.mark.parametrize("target", TARGETS)
def test_every_kubernetes_object_is_accepted_without_a_warning(api, target):
    items = [item for item in [*rendered(target), pod_of(target)] if item["kind"] != "Route"]
    assert len(items) == 6
    for item in items:
        reply = dry_run(api, item)
        assert (reply.status_code, reply.headers.get("warning")) == (201, None), reply.text


def test_misspelt_field_is_refused(api):
    deployment = only("base", "Deployment")
    deployment["spec"]["replica"] = deployment["spec"].pop("replicas")
    reply = dry_run(api, deployment)
    assert reply.status_code == 400
    assert 'unknown field "spec.replica"' in reply.json()["message"]


def test_pod_that_may_run_as_root_is_refused(api):
    pod = pod_of("base")
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    reply = dry_run(api, pod)
    assert reply.status_code == 403
    assert 'violates PodSecurity "restricted' in reply.json()["message"]


@pytest.fixture(scope="module")
def searched(module_lab, api):
    """A gateway with a search view of all the server's operations."""
    service = module_lab.service()
    service.routes["/openapi.json"] = api.get("/openapi/v2").raise_for_status().json()
    bundle = {
        "id": "cluster",
        "openapiUrl": f"{service.url}/openapi.json",
        "baseEndpoint": service.url,
        "include": ["*"],
    }
    gateway = module_lab.gateway(bundle, ready=False, views=[{"path": "/search", "search": True}])
    eventually(lambda: gateway.ready() or gateway.events("manifest_refused"), seconds=150)
    assert gateway.ready(), gateway.output
    gateway.url = f"{gateway.origin}/search"
    return gateway


@pytest.mark.parametrize("query", QUERIES)
def test_search_among_the_servers_operations_fits_in_12_kb(searched, query):
    text = text_of(searched.call("search_tools", {"query": query}))
    assert len(json.loads(text)["tools"]) == 5
    assert len(text.encode()) <= 12_000


def test_describe_tool_gives_the_folded_parts_of_a_deployment(searched):
    found = json.loads(text_of(searched.call("search_tools", {"query": "create a deployment"})))["tools"]
    [tool] = [each for each in found if each["name"] == "createAppsV1NamespacedDeployment"]
    results = [searched.call("describe_tool", {"name": tool["name"], "pointer": each}) for each in folded_in(tool)]
    assert {each["isError"] for each in results} == {False}
    word = "terminationGracePeriodSeconds"
    assert (word in json.dumps(tool), word in "".join(map(text_of, results))) == (False, True)
