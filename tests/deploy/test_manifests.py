"""The manifests, the config that they ship and the Containerfile agree with each other."""

import re
from urllib.parse import urlsplit

import pytest

from bundlegate.config.deadlines import longest_call_millis
from bundlegate.config.loading import parse_config
from bundlegate.gateway.auth.resources import metadata_paths, resources_of
from bundlegate.gateway.endpoint.streams import HEARTBEAT_SECONDS
from tests.deploy.containerfile import exec_form
from tests.deploy.rendering import SECRET, TARGETS, only, rendered
from tests.support.needs import ROOT

each_target = pytest.mark.parametrize("target", TARGETS)


def config_of(target):
    return parse_config(only(target, "ConfigMap")["data"]["config.yaml"].encode(), SECRET)


def pod_of(target):
    pod = only(target, "Deployment")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    return pod, container


def longest_call_seconds(config):
    """A call that finds no snapshot waits for a fetch first."""
    return (config.manifest_timeout_millis + longest_call_millis(config)) / 1000


@each_target
def test_ports_are_the_ones_that_the_config_opens(target):
    config, (_, container) = config_of(target), pod_of(target)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"public": config.port, "admin": config.admin.port}
    assert config.host == config.admin.host == "0.0.0.0"
    assert [port["targetPort"] for port in only(target, "Service")["spec"]["ports"]] == ["public"]
    for kind, path in {"startup": "/healthz", "liveness": "/healthz", "readiness": "/readyz"}.items():
        assert container[f"{kind}Probe"]["httpGet"] == {"path": path, "port": "public"}


@each_target
def test_config_is_mounted_where_the_image_reads_it(target):
    (pod, container), config_map = pod_of(target), only(target, "ConfigMap")
    [volume], [mount], [name] = pod["volumes"], container["volumeMounts"], config_map["data"]
    assert volume["configMap"]["name"] == config_map["metadata"]["name"]
    assert exec_form("CMD") == ["serve", "--config", f"{mount['mountPath']}/{name}"]


@each_target
def test_a_changed_config_reaches_the_running_pods(target):
    (_, container), config_map = pod_of(target), only(target, "ConfigMap")
    assert (config_map["metadata"]["name"], config_map.get("immutable")) == ("bundlegate", None)
    assert container["volumeMounts"][0].keys().isdisjoint(["subPath", "subPathExpr"])


@each_target
def test_update_keeps_two_replicas_and_outlasts_the_longest_call(target):
    config, deployment = config_of(target), only(target, "Deployment")["spec"]
    assert (deployment["replicas"], deployment["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    pod, container = pod_of(target)
    probe, delay_seconds = container["readinessProbe"], config.shutdown_delay_millis / 1000
    assert delay_seconds > probe["periodSeconds"] * probe["failureThreshold"]
    assert pod["terminationGracePeriodSeconds"] > delay_seconds + longest_call_seconds(config) + 1


@each_target
def test_every_selector_picks_the_pods(target):
    template = only(target, "Deployment")["spec"]["template"]
    selectors = [
        only(target, "Service")["spec"]["selector"],
        only(target, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        only(target, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
        *(spread["labelSelector"]["matchLabels"] for spread in template["spec"]["topologySpreadConstraints"]),
    ]
    assert selectors == [template["metadata"]["labels"]] * 5


@each_target
def test_router_reaches_only_the_public_port_and_monitoring_only_the_admin_port(target):
    config = config_of(target)
    router, monitoring = only(target, "NetworkPolicy")["spec"]["ingress"]
    for rule, word, port in (router, "ingress", config.port), (monitoring, "monitoring", config.admin.port):
        [peer] = rule["from"]
        assert word in str(peer["namespaceSelector"]["matchLabels"])
        assert rule["ports"] == [{"port": port}]


@each_target
def test_no_uid_is_fixed_and_the_root_is_read_only(target):
    pod, container = pod_of(target)
    assert {"runAsUser", "runAsGroup", "fsGroup"}.isdisjoint(pod["securityContext"] | container["securityContext"])
    assert container["securityContext"]["readOnlyRootFilesystem"] is True


@each_target
def test_secrets_come_by_reference_from_the_documented_secret(target):
    config, (_, container) = config_of(target), pod_of(target)
    assert rendered(target, "Secret") == []
    assert container["envFrom"] == [{"secretRef": {"name": "bundlegate"}}]
    assert {"ADMIN_TOKEN": config.admin.token, "REDIS_URL": config.redis_url, "STATE_KEY": config.state.key} == SECRET
    page = (ROOT / "docs/guides/deployment.md").read_text(encoding="utf-8")
    assert set(re.findall(r"--from-literal=(\w+)=", page)) == set(SECRET)


def test_routes_carry_the_endpoint_and_its_metadata_over_tls():
    config = config_of("openshift")
    routes = [route["spec"] for route in rendered("openshift", "Route")]
    resources = resources_of(config)
    assert metadata_paths(resources)
    for path in [*(resource.path for resource in resources), *metadata_paths(resources)]:
        assert any(f"{path}/".startswith(route["path"] + "/") for route in routes), path
    service = only("openshift", "Service")
    for route in routes:
        assert [route["host"]] == [urlsplit(config.public_url).hostname] == config.allowed_hosts
        assert route["tls"] == {"termination": "edge", "insecureEdgeTerminationPolicy": "None"}
        assert route["to"] == {"kind": "Service", "name": service["metadata"]["name"]}
        assert [route["port"]["targetPort"]] == [port["name"] for port in service["spec"]["ports"]]


def test_route_has_time_and_room_for_calls_and_streams():
    config = config_of("openshift")
    [route] = [route for route in rendered("openshift", "Route") if route["spec"]["path"] == config.public_path]
    options = {name.partition("/")[2]: value for name, value in route["metadata"]["annotations"].items()}
    assert int(options["timeout"].removesuffix("s")) > max(longest_call_seconds(config), 2 * HEARTBEAT_SECONDS)
    calls = sum(bundle.max_concurrent_calls for bundle in config.bundles)
    assert int(options["pod-concurrent-connections"]) > config.limits.max_streams + calls
