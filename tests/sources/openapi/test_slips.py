"""A natural slip in `include` or `exclude` publishes nothing that the operator did not mean."""

import pytest

from bundlegate.core.errors import ConfigError
from tests.sources.openapi.documents import document, judged, names, operation

SHOP = document(
    {
        "/orders": {"get": operation(name="list_orders"), "post": operation(name="add_order")},
        "/orders/all": {"delete": operation(name="remove_orders")},
        "/salaries": {"get": operation(name="list_salaries_v2")},
        "/actuator/heapdump": {"get": operation(name="heapdump")},
    }
)


def test_wide_route_leaves_the_actuator_out():
    assert names(SHOP, include=["GET *"]) == ["list_orders", "list_salaries_v2"]
    assert names(SHOP, include=["GET /actuator/*"]) == ["heapdump"]


def test_path_without_a_method_stops_the_start():
    with pytest.raises(ConfigError, match="a path without a method"):
        judged(SHOP, exclude=["/orders/*"])


def test_read_whose_name_is_near_an_outdated_exclude_is_withheld():
    assert names(SHOP, include=None, exclude=["list_salaries"]) == ["list_orders"]


def test_outdated_wildcard_for_deletes_withholds_them_and_names_their_routes():
    bundle = judged(SHOP, include=["* /orders*"], exclude=["delete_*"])
    assert [tool.name for tool in bundle.tools] == ["list_orders", "add_order"]
    assert "withholds remove_orders (DELETE /orders/all)" in bundle.findings[0].message
