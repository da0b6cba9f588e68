import json

import pytest
from jsonschema import Draft202012Validator

from bundlegate.schemas.walking import IN_PLACE, walk
from tests.support.needs import ROOT

each_schema = pytest.mark.parametrize(
    "path", sorted((ROOT / "contract" / "schemas").glob("*.json")), ids=lambda path: path.name
)


@each_schema
def test_schema_is_valid(path):
    Draft202012Validator.check_schema(json.loads(path.read_bytes()))


@each_schema
def test_every_field_and_definition_has_a_description(path):
    undescribed = [
        place
        for place, node in walk(json.loads(path.read_bytes()))
        # A condition on a field does not declare it.
        if place[-2:-1] in ((), ("properties",), ("$defs",)) and IN_PLACE.isdisjoint(place[:-1])
        if len(place) != 1 and not node.get("description", "").strip()
    ]
    assert undescribed == []
