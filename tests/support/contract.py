"""The contract's schemas, under a validator that the product does not use."""

import json

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from tests.support.needs import ROOT

SCHEMAS = {path.name: json.loads(path.read_bytes()) for path in (ROOT / "contract" / "schemas").glob("*.json")}


def validator(reference):
    registry = Registry().with_resources((name, Resource.from_contents(schema)) for name, schema in SCHEMAS.items())
    return Draft202012Validator({"$ref": reference}, registry=registry)
