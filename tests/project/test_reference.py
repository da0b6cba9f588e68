"""The reference is complete, and what contract/reference/ says of the code is true."""

import re
from pkgutil import resolve_name

import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from bundlegate.gateway.admin.words import LABELS
from bundlegate_contract.config_schema import Config
from tests.support.manual import PAGES
from tests.support.needs import ROOT

SETTINGS = set(re.findall(r"^\| `(\S+)` \|", (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8"), re.M))
SOURCE = "".join(module.read_text(encoding="utf-8") for module in (ROOT / "service").rglob("*.py"))


def listed(name):
    return YAML(typ="safe").load(ROOT / f"contract/reference/{name}.yaml")


def keys_of(annotation, path=""):
    """Walks the models that the gateway reads, and not the schema from which the page is made."""
    annotation = getattr(annotation, "__value__", annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            key = path if name == "root" else f"{path}.{field.alias or name}".removeprefix(".")
            yield key
            yield from keys_of(field.annotation, key)
    step = {list: "[]", dict: ".*"}.get(getattr(annotation, "__origin__", None), "")
    for part in getattr(annotation, "__args__", ()):
        yield from keys_of(part, path + step)


def test_each_setting_is_listed_under_its_whole_key():
    assert {"bundles[].overrides.*.timeoutMillis", "guards[].hook.timeoutMillis"} <= SETTINGS
    assert {key for key in keys_of(Config) if not key.endswith(("[]", ".*"))} == SETTINGS


def test_each_dotted_setting_in_the_manual_exists():
    endings = {".".join(parts[start:]) for key in SETTINGS for parts in [key.split(".")] for start in range(len(parts))}
    holders = "|".join(["admin", "auth", "limits", "login", "state", "userAuth", "oauth", "circuitBreaker"])
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = set(re.findall(rf"`((?:{holders})(?:\.\w+)+)`", manual))
    assert "limits.maxBytesInFlight" in named
    assert named - endings == set()


def test_log_events_are_those_of_the_code():
    events = {name for subject in listed("log").values() for name in subject}
    logged = set(re.findall(r'\blog(?:\(\s*"\w+",\s+|_exception\()"(\w+)"', SOURCE))
    assert {"stopping", "refresh_failed"} <= logged
    assert logged - events == set()
    # A few names are put together, as in f"circuit_{change}".
    assert [name for name in events if f'"{name}"' not in SOURCE and f'"{name.split("_")[0]}_{{' not in SOURCE] == []


def test_kinds_of_attention_are_those_of_the_console():
    assert listed("attention").keys() == LABELS.keys()


@pytest.mark.parametrize("subject", listed("limits"))
def test_limits_are_those_of_the_code(subject):
    stated = {name: value for limit in listed("limits")[subject] for name, value in limit.get("constants", {}).items()}
    assert stated
    assert {name: resolve_name(name) for name in stated} == stated
