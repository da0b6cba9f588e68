"""Every fenced block of the manual is run, by its kind or by a test of its own."""

import json
import re
import string
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from bundlegate.config.loading import parse_config
from bundlegate.core.errors import ConfigError
from tests.cli.check.running import check
from tests.outside.test_agents import OFFLINE
from tests.project.own_tests import OWN_TESTS
from tests.project.shell_examples import run_shell
from tests.project.stage import ANSWER, SECRET, Stage
from tests.support.contract import SCHEMAS, validator
from tests.support.manual import PAGES, blocks, tokens
from tests.support.needs import ROOT, agents_python, node

CONFIG = SCHEMAS["config.schema.json"]
ANY_BUNDLE = {"id": "any", "openapiUrl": "http://127.0.0.1:9000/v3/api-docs"}


def load_configuration(text, *_):
    settings = YAML(typ="safe").load(text)
    if settings.keys() <= CONFIG["properties"].keys():
        text += "" if "bundles" in settings else f"bundles: {json.dumps([ANY_BUNDLE])}"
    else:
        text = json.dumps({"bundles": [ANY_BUNDLE | settings]})
    assert parse_config(text.encode(), dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), SECRET)).bundles


def check_source(text, stage, lab, folder):
    (folder / "source").write_text(text, encoding="utf-8")
    result = check(folder / "source")
    assert result.exit_code == 0, result.output


def check_rules(text, stage, lab, folder):
    """A manifest that says nothing breaks the example's first rule."""
    (folder / "rules.yaml").write_text(text, encoding="utf-8")
    bare = json.loads(stage.manifest)
    bare["tools"][0]["description"] = "Finds."
    (folder / "bare.json").write_text(json.dumps(bare), encoding="utf-8")
    result = check(folder / "bare.json", "--rules", folder / "rules.yaml")
    assert result.exit_code == 1, result.output
    assert re.search(r"x-rule: (\S+)", text)[1] in result.stdout


def check_overlay(text, stage, lab, folder):
    """An overlay that removes something is refused unless each such action finds it in the document."""
    body = {"name": "model", "in": "body", "schema": {"properties": {"content": {"type": "string"}}}}
    paths = {"/api/contents/{path}": {"put": {"parameters": [body]}}}
    jupyter = {"swagger": "2.0", "paths": paths, "definitions": {"Kernel": {"required": ["id"]}}}
    (folder / "api.json").write_text(json.dumps(jupyter), encoding="utf-8")
    (folder / "overlay.yaml").write_text(text, encoding="utf-8")
    result = check(folder / "api.json", "--overlay", folder / "overlay.yaml", "--include", "*")
    assert result.exit_code == 0, result.output


def validate_by(schema):
    return lambda text, *_: validator(f"{schema}.schema.json").validate(json.loads(text))


def use_entry(text, stage, *_):
    """As its client would: the variables are filled in, and the header goes to the URL."""
    text = re.sub(r"\$\{(?:(?:env:)?MCP_TOKEN|input:token)\}|\bTOKEN\b", SECRET, text)
    settings = json.loads(stage.on_loopback(text, stage.guarded.url))
    [entry] = (settings.get("mcpServers") or settings["servers"]).values()
    if "command" in entry:
        *_, url, _, header = entry["args"]
        header = string.Template(header).substitute(entry["env"])
        entry = {"url": url, "headers": dict([header.split(":")])}
    assert stage.guarded.names(url=entry["url"], headers=entry["headers"])


def run_client(command):
    def run(text, stage, lab, folder):
        env = OFFLINE | {"HOME": str(folder), "MCP_TOKEN": SECRET, "MODEL": "test"}
        text = stage.on_loopback(text, stage.guarded.url)
        ended = subprocess.run(command(), input=text, cwd=ROOT, env=env, capture_output=True, encoding="utf-8")
        assert ended.returncode == 0, ended.stderr
        assert ANSWER in ended.stdout

    return run


# The language, a pattern in the block, and what runs it. The first that fits counts.
KINDS = [
    ("sh", "", run_shell),
    ("yaml", "^openapi:", check_source),
    ("yaml", "^actions:", check_overlay),
    ("yaml", "x-rule:", check_rules),
    ("yaml", "", load_configuration),
    ("json", r'\A\{\s*"bundleId"', check_source),
    ("json", r'\A\{\s*"findings"', validate_by("check-report")),
    ("json", '"event": "tool_call"', validate_by("audit")),
    ("json", '"(mcpServers|servers)":', use_entry),
    ("python", "^from mcp import Client$", run_client(lambda: [sys.executable, "-P", "-"])),
    ("python", "MCP_TOKEN", run_client(lambda: [agents_python(), "-P", "-"])),
    ("js", "MCP_TOKEN", run_client(lambda: [node(), "--input-type=module"])),
]


def runner_of(language, text):
    fitting = (run for kind, pattern, run in KINDS if kind == language and re.search(pattern, text, re.M))
    return next(fitting, None) or pytest.fail("Nothing runs this block. Add its kind here, or a test to own_tests.py.")


EXAMPLES = [
    pytest.param(token.info, token.content, id=f"{page.name}:{token.map[0] + 1}")
    for page in PAGES
    for token in tokens(page)
    if token.type == "fence" and not token.content.startswith(tuple(OWN_TESTS.get(page.name, ())))
]


@pytest.fixture(scope="module")
def stage(module_lab, tmp_path_factory):
    return Stage(module_lab, tmp_path_factory.mktemp("stage"))


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_example_works(language, text, stage, lab, tmp_path):
    runner_of(language, text)(text, stage, lab, tmp_path)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("toml", "a = 1"),
        ("json", '{"unknown": 1}'),
        ("json", '{"bundleId": "no-tools"}'),
        ("yaml", "prot: 8080\n"),
        ("sh", "make install"),
        ("sh", "bundlegate check manifest.json --no-such-option"),
        ("sh", "scripts/test tests/no-such-part"),
        ("sh", "scripts/bench no-such-part"),
    ],
)
def test_wrong_or_unknown_example_fails(language, text, stage, lab, tmp_path):
    with pytest.raises((AssertionError, ConfigError, pytest.fail.Exception)):
        runner_of(language, text)(text, stage, lab, tmp_path)


def test_no_example_escapes_as_an_indented_block():
    indented = [(page.name, token.content) for page in PAGES for token in tokens(page) if token.type == "code_block"]
    assert [(name, text) for name, text in indented if "-->" not in text] == [], "only a diagram may be indented"


@pytest.mark.parametrize("page", OWN_TESTS)
def test_own_tests_exist_and_read_their_page(page):
    [written] = [each for each in PAGES if each.name == page and each.parent.name != "reference"]
    for start, test in OWN_TESTS[page].items():
        path, name = test.split("::")
        source = (ROOT / path).read_text(encoding="utf-8")
        assert any(text.startswith(start) for text in blocks(written)), start
        assert f"def {name}(" in source
        assert page in source
