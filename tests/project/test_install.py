"""bundlegate as a user gets it: installed into a new environment, and run away from the checkout."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions

import httpx
import pytest
from mcp import Client
from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from tests.support.arguments import minimal_arguments
from tests.support.demo import running_demo
from tests.support.gateway import GatewayProcess, text_of
from tests.support.needs import ROOT, outside_data, program
from tests.support.waiting import eventually

# The first installation on a machine downloads every dependency.
pytestmark = pytest.mark.timeout(600)


def run(*command, cwd):
    # Inside a git hook, GIT_DIR and its like would point git at the real repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    ended = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def install(requirement, folder):
    """The `bundlegate` command of a new environment that holds the requirement and no development tool."""
    shutil.copy(ROOT / "constraints.txt", folder)
    run(find_uv_bin(), "venv", "--python", sys.executable, "env", cwd=folder)
    run(find_uv_bin(), "pip", "install", "--python", "env", "--constraint", "constraints.txt", requirement, cwd=folder)
    return [str(folder / "env" / "bin" / "bundlegate")]


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # uv builds the wheel from the source distribution, so this proves both.
    run(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, ROOT, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return install(wheel, folder)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """From a repository of the files as they are now: the checkout may have edits, or no history at all."""
    git, folder = program("git"), tmp_path_factory.mktemp("git")
    repository = folder / "repository"
    run(git, "init", repository, cwd=folder)
    run(git, f"--work-tree={ROOT}", "add", "--all", cwd=repository)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run(git, *settings, "commit", "--message", "Take the working tree", cwd=repository)
    return install(f"git+{repository.as_uri()}", folder)


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_installed_command_runs_the_demo(request, tmp_path, source):
    command = request.getfixturevalue(source)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert run(*command, "--version", cwd=tmp_path).split()[-1] == version
    with running_demo(tmp_path, command) as demo:
        assert demo.run_curl_line()["contractNo"] == "C-1001"
        assert demo.run_curl_line("getProduct")["code"] == "P-100"
        assert "청구" in demo.curl("handbook")
        assert "handbook" in httpx.get(demo.console_url, trust_env=False).raise_for_status().text


def test_installed_gitlab_command_lists_and_calls_its_tools(from_wheel, lab):
    gitlab = lab.service()
    gitlab.routes["/api/v4/projects/7"] = {"id": 7}
    env = {"GITLAB_URL": gitlab.url, "GITLAB_TOKEN": "a-token"}
    tools = GatewayProcess({}, env=env, command=[f"{from_wheel[0]}-gitlab"], arguments=("mcp", "--port", "0"))
    lab.callback(tools.close)
    tools.wait_listening()
    eventually(tools.ready)
    assert len(tools.names()) == 48
    assert json.loads(text_of(tools.call("get_project", {"project_id": "7"})))["id"] == 7


@pytest.fixture(scope="module")
def github(module_lab, from_wheel):
    text = outside_data("data/github-tools.manifest.json").read_bytes()
    service = module_lab.service(text)
    gateway = GatewayProcess({"bundles": [service.bundle("github")]}, command=from_wheel)
    module_lab.callback(gateway.close)
    gateway.wait_listening()
    eventually(gateway.ready)
    return gateway, service, json.loads(text)["tools"]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_official_client_lists_and_calls_117_real_tools_through_the_installed_gateway(github, mode, version):
    gateway, service, declared = github
    service.seen.clear()
    sent = {tool["name"]: minimal_arguments(tool["inputSchema"]) for tool in declared}

    async def use():
        async with Client(gateway.url, mode=mode) as client:
            assert client.protocol_version == version
            listed = (await client.list_tools()).tools
            return listed, {tool.name: await client.call_tool(tool.name, sent[tool.name]) for tool in listed}

    listed, results = asyncio.run(use())
    assert len(listed) == 117
    assert [(tool.name, tool.input_schema) for tool in listed] == [(t["name"], t["inputSchema"]) for t in declared]
    assert {name: result.content for name, result in results.items() if result.is_error} == {}
    assert {name: json.loads(result.content[0].text) for name, result in results.items()} == sent
    assert [(call.method, call.path) for call in service.calls] == [("POST", f"/tools/{name}") for name in sent]


def test_every_pinned_package_installs_on_the_oldest_python():
    """CI has a late patch release of that Python, and Debian an early one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest = project["requires-python"].removeprefix(">=")
    pins = re.findall(r"(?m)^([\w.-]+)==(?!.*python_full_version)", (ROOT / "constraints.txt").read_text("utf-8"))
    needs = {name: each.metadata.get("Requires-Python", "") for name in pins for each in distributions(name=name)}
    assert "litestar" in needs
    assert {name: need for name, need in needs.items() if oldest not in SpecifierSet(need)} == {}
