"""The controller of docs/guides/tool-service.md, on Debian's Spring and Jetty, behind a gateway."""

import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.gateway import text_of
from tests.support.manual import blocks, shell
from tests.support.needs import missing, program
from tests.toolservice.assertions import Signer
from tests.toolservice.programs import DOCUMENTED_ORIGIN, documented_bundles

PAGE = "docs/guides/tool-service.md"
JARS = [
    *(f"spring3-{part}" for part in ("aop", "beans", "context", "core", "expression", "web", "web.servlet")),
    *(f"jetty9-{part}" for part in ("http", "io", "security", "server", "servlet", "util", "util-ajax")),
    *(f"jackson-{part}" for part in ("annotations", "core", "databind")),
    "commons-logging",
    "servlet-api",
]
IMPORTS = """
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.*;
import java.io.IOException;
import java.math.BigInteger;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.security.*;
import java.security.spec.RSAPublicKeySpec;
import java.time.Instant;
import java.util.*;
import org.springframework.core.io.*;
import org.springframework.http.*;
import org.springframework.stereotype.Component;
import org.springframework.web.bind.annotation.*;
"""
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@pytest.fixture(scope="module")
def signer(module_lab, tmp_path_factory):
    return Signer(module_lab, tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def spring(module_lab, tmp_path_factory, signer):
    folder = tmp_path_factory.mktemp("spring")
    jars = [Path("/usr/share/java", f"{name}.jar") for name in JARS]
    if absent := [jar.name for jar in jars if not jar.exists()]:
        missing(f"Debian's Spring and Jetty are not installed ({absent[0]})")
    classes, [manifest] = blocks(PAGE, "java"), blocks(PAGE, "json")
    (folder / "OrderTools.java").write_text(IMPORTS + "".join(classes), encoding="utf-8")
    (folder / "manifest.json").write_text(manifest, encoding="utf-8")
    class_path = ["-cp", os.pathsep.join(map(str, [folder, *jars]))]
    sources = [folder / "OrderTools.java", Path(__file__).parent / "spring/Host.java"]
    compiler = [program("javac"), *(f"-J{flag}" for flag in QUICK_START), "-parameters", "-d", folder]
    subprocess.run([*compiler, *class_path, *sources], check=True)
    command = [program("java"), *QUICK_START, *class_path, "Host"]
    process = module_lab.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"GATEWAY_URL": signer.url})
    )
    module_lab.callback(process.kill)
    return f"http://127.0.0.1:{int(process.stdout.readline())}"


def posting(name, schema):
    """As springdoc describes a handler without `consumes`."""
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"post": {"operationId": name, "requestBody": body, "responses": {"200": {"description": "OK"}}}}


@pytest.fixture(scope="module")
def gateway(module_lab, spring, tmp_path_factory):
    document = {
        "openapi": "3.0.1",
        "info": {"title": "OpenAPI definition", "version": "v0"},
        "servers": [{"url": spring, "description": "Generated server url"}],
        "paths": {
            "/text": posting("text", {"type": "string"}),
            "/bytes": posting("bytes", {"type": "string", "format": "byte"}),
        },
    }
    (file := tmp_path_factory.mktemp("document") / "openapi.json").write_text(json.dumps(document), encoding="utf-8")
    bodies = {"id": "bodies", "openapiFile": str(file), "baseEndpoint": spring, "include": ["*"]}
    return module_lab.gateway(*documented_bundles(blocks(PAGE, "yaml")[0], spring), bodies)


def test_documented_controller_answers_the_documented_call(gateway, tmp_path):
    program("curl")
    reply = shell(blocks(PAGE, "sh")[1].replace("http://127.0.0.1:8080", gateway.origin), tmp_path)
    assert json.loads(text_of(json.loads(reply.stdout)["result"])) == {"orderNo": "A-100", "status": "shipped"}
    refusal = gateway.call("orders_get", {"orderNo": "A-1"})
    assert refusal["isError"]
    assert "No order has that number" in text_of(refusal)


def test_documented_steps_before_a_deployment_pass(spring, tmp_path):
    (tmp_path / "manifest.json").write_text(*blocks(PAGE, "json"), encoding="utf-8")
    checked = shell(blocks(PAGE, "sh")[2].replace(DOCUMENTED_ORIGIN, spring), tmp_path)
    assert checked.returncode == 0, checked
    assert "| `orderNo` | string | yes |" in (tmp_path / "tools.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "with_quotes"), [("text", '"AP8="'), ("bytes", b'"AP8="'.hex())])
def test_spring_would_take_the_quotes_of_json_as_part_of_a_body(spring, name, with_quotes):
    assert httpx.post(f"{spring}/{name}", json="AP8=", trust_env=False).json() == {"got": with_quotes}


@pytest.mark.parametrize(("name", "sent", "got"), [("text", '계약 "해지"', '계약 "해지"'), ("bytes", "AP8=", "00ff")])
def test_body_of_text_or_bytes_reaches_the_handler_as_it_was_meant(gateway, name, sent, got):
    result = gateway.call(name, {"body": sent})
    assert not result.get("isError"), result
    assert json.loads(text_of(result)) == {"got": got}


def test_documented_class_accepts_only_the_gateways_assertion_for_this_service(spring, signer):
    def whoami(token):
        return httpx.post(f"{spring}/whoami", headers={"Authorization": f"Bearer {token}"}, trust_env=False)

    assert whoami(signer.token("orders")).json() == {"user": "ann"}
    assert [whoami(token).status_code for token in signer.wrong_tokens("orders")] == [401] * 7
