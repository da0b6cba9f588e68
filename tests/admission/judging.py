"""Runs admission on a manifest, under the settings of a small deployment."""

import json

from bundlegate.admission.manifest import Refusal, Terms, admit
from bundlegate.catalog.tools import Bundle, Catalog
from bundlegate_contract.config_schema import BundleConfig, Limits
from tests.support.manifests import manifest, tool

BASE = "http://service.test:8080/tools"


def judge(document, *, limits=None, **settings):
    config = {"id": "test", "manifestUrl": f"{BASE}/manifest", "baseEndpoint": BASE, **settings}
    terms = Terms.of(BundleConfig.model_validate(config), Limits.model_validate(limits or {}))
    return admit(document if isinstance(document, bytes) else json.dumps(document).encode(), terms)


def admitted(document, **settings):
    verdict = judge(document, **settings)
    assert isinstance(verdict, Bundle), verdict
    return verdict


def findings(document, **settings):
    verdict = judge(document, **settings)
    assert isinstance(verdict, Refusal), "the manifest was admitted"
    return verdict.findings


def faults(document, **settings):
    return sorted((finding.rule, finding.pointer) for finding in findings(document, **settings))


def listing(document):
    return Catalog.of([admitted(document)]).listing


def with_schema(schema):
    return manifest(tool(inputSchema={"type": "object", **schema}))


def arguments_of(schema):
    return admitted(with_schema(schema)).tools[0].arguments


def nested(wrap, times, value):
    for _ in range(times):
        value = wrap(value)
    return value
