import json

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

CONFIG = {"bundles": [{"id": "claims", "openapiUrl": "http://127.0.0.1:1/v3/api-docs"}]}


def output(*arguments, **options):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code
    return result.output


@pytest.mark.parametrize("command", ["check", "import"])
@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("\n<!DOCTYPE html><title>Swagger UI</title>", "/openapi.json"),
        (json.dumps(CONFIG), "check --config"),
        ("\ufeffbundles:\r\n  - id: claims\r\n", "check --config"),
    ],
)
def test_input_of_another_kind_is_named(command, text, hint):
    assert hint in output(command, "-", input=text)


def test_refused_manifest_with_a_key_bundles_is_no_configuration():
    assert "--config" not in output("check", "-", input=json.dumps({"bundleId": "a", **CONFIG}))


@pytest.mark.parametrize(("text", "is_document"), [("openapi: 3.1.0\n", True), ("bundles:\n  - openapi: x\n", False)])
def test_document_as_a_configuration_is_named(tmp_path, text, is_document):
    (path := tmp_path / "given.yaml").write_text(text, encoding="utf-8")
    assert ("Leave out --config" in output("check", "--config", str(path))) == is_document


def test_address_without_a_scheme_is_named():
    assert "starts with http://" in output("check", "127.0.0.1:9000/v3/api-docs")
    assert "starts with http://" not in output("check", "missing/openapi.yaml")


@pytest.mark.parametrize(("status", "hint"), [(401, "with --header"), (404, "/v3/api-docs in Spring")])
def test_refused_fetch_says_what_a_command_can_do(lab, status, hint):
    assert hint in output("check", lab.service(Answer(status=status)).bundle()["manifestUrl"])


@pytest.mark.parametrize(("value", "hint"), [("hush", "Bearer TOKEN"), ("Bearer hush", "with Authorization from")])
def test_refused_header_is_not_asked_for_again(lab, value, hint):
    said = output("tools", lab.service(Answer(status=401)).bundle()["manifestUrl"], "-H", f"Authorization: {value}")
    assert hint in said
    assert not any(word in said for word in ("hush", "bundle's", "Give credentials"))


def test_mistakes_in_a_trial_name_the_option(lab, tmp_path):
    (path := tmp_path / "given.json").write_text(json.dumps(CONFIG), encoding="utf-8")
    url = lab.service(manifest(tool())).bundle()["manifestUrl"]
    assert "Give it with --config" in output("call", str(path), "echo")
    assert "--base-endpoint is not valid" in output("call", url, "echo", "--base-endpoint", "localhost:1/tools")
    assert "not a number" in output("call", url, "echo", "--timeout", "nan")
    assert "no regular expression" in output("fuzz", url, "--fail-on", "(")
