import pytest

from tests.catalog.admission.judging import admitted, faults, findings
from tests.support.manifests import manifest, tool


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"method": "GET", "endpoint": "/orders", "annotations": {"readOnlyHint": True}}, "/method"),
        ({"meta": {"httpMethod": "delete"}}, "/_meta/httpMethod"),
        ({"methods": ["PUT", "PATCH"]}, "/methods"),
        ({"method": "RequestMethod.GET"}, "/method"),
        ({"endpoint": "/orders/**"}, "/endpoint"),
        ({"http": {"method": "GET"}}, "/http/method"),
        ({"path": "/orders/{id}"}, "/path"),
    ],
)
def test_rest_route_is_refused(fields, pointer):
    [finding] = findings(manifest(tool(**fields)))
    assert (finding.rule, finding.pointer) == ("rest-route", f"/tools/0{pointer}")
    assert "OpenAPI document" in finding.message


@pytest.mark.parametrize(
    "endpoint",
    ["/o/{id}", "/o/${id}", "/o/{id:[0-9]{3}}", "/o/%7Bid%7D", "/o/:id", "/o/<int:id>", "/o?a={a}", "/o{?a}", "GET /o"],
)
def test_template_is_refused_wherever_an_address_stands(endpoint):
    assert faults(manifest(tool(endpoint=endpoint, meta={"endpoint": endpoint}), endpoint=endpoint)) == [
        ("rest-route", pointer) for pointer in ("/endpoint", "/tools/0/_meta/endpoint", "/tools/0/endpoint")
    ]


def test_method_of_the_whole_manifest_is_refused():
    assert faults(manifest(tool(), method="GET")) == [("rest-route", "/method")]


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "post", "methods": ["GET", "POST"]},
        {"method": "findOrders", "x-method": "GET", "meta": {"upstream": {"method": "GET"}}},
        {"url": "https://example.com/{lang}/help", "route": "get orders"},
        {"endpoint": '/orders:search?filter={"open":true}&q=%7Ba%7D', "path": "/src/{generated}"},
        {"inputSchema": {"type": "object", "properties": {"method": {"const": "GET"}}}},
    ],
)
def test_post_to_a_fixed_address_is_admitted(fields):
    assert len(admitted(manifest(tool(**fields))).tools) == 1
