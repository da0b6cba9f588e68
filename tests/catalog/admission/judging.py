"""Runs translation and admission on a manifest, under the settings of a small deployment."""

import json

from bundlegate.catalog.admission.bundles import admit
from bundlegate.catalog.admission.verdicts import AdmissionSettings, Refusal
from bundlegate.catalog.listings import Audience
from bundlegate.catalog.policy import Policy
from bundlegate.catalog.snapshot import Catalog
from bundlegate.catalog.tools import Bundle
from bundlegate.sources.kinds import translate_alone, translator_of
from bundlegate_contract.config_schema import Config
from tests.support.manifests import manifest, tool

BASE = "http://service.test:8080/tools"
BUNDLE = {"id": "test", "manifestUrl": f"{BASE}/manifest", "baseEndpoint": BASE}


def config_of(**settings):
    return Config.model_validate({"bundles": [BUNDLE], **settings})


def judge_under(config, text):
    [bundle] = config.bundles
    return admit(translator_of(bundle, config.limits)(text), AdmissionSettings.by_bundle(config)[bundle.id])


def judge_alone(text, *terms):
    """As a command without a configuration does."""
    return admit(translate_alone(text), AdmissionSettings(*terms))


def judge(document, *, limits=None, **settings):
    config = config_of(bundles=[BUNDLE | settings], limits=limits or {})
    return judge_under(config, document if isinstance(document, bytes) else json.dumps(document).encode())


def catalog_of(bundles, **settings):
    policy = Policy(config_of(**settings))
    return Catalog(map(policy.place, bundles), policy)


def listing_of(catalog, path="/mcp", scopes=(), stateless=True):
    return b"".join(catalog.listings.pieces(Audience(path, frozenset(scopes), stateless)))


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
    return listing_of(catalog_of([admitted(document)]))


def with_schema(schema):
    return manifest(tool(inputSchema={"type": "object", **schema}))


def arguments_of(schema):
    return admitted(with_schema(schema)).tools[0].arguments


def nested(wrap, times, value):
    for _ in range(times):
        value = wrap(value)
    return value
