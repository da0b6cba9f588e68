"""Follows the Containerfile without a container engine: its steps run here, into a temporary prefix."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from tests.deploy.containerfile import copies, exec_form, instructions, python_version
from tests.deploy.rendering import SECRET
from tests.support.gateway import rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT, missing, program
from tests.support.waiting import accepts_connections, eventually, free_port

# The first installation on a machine downloads every dependency.
pytestmark = pytest.mark.timeout(600)
PREFIX = "/opt/bundlegate"
UID = 1_000_680_000


def install_python(folder):
    """Stands in for the base image: conda-forge's build of the same version."""
    create = [program("micromamba"), "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", folder, f"python={python_version()}"], check=True, umask=0o022)
    return folder / "bin"


@pytest.fixture(scope="module")
def prefix():
    if os.geteuid() != 0:
        missing("only root can start a process under another uid")
    # The folder is outside pytest's, since another uid must be able to read it.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        env = {**os.environ, "PATH": f"{install_python(folder / 'python')}{os.pathsep}{os.defpath}"}
        (workdir := folder / "src").mkdir()
        for sources, target in copies():
            for source in sources:
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, workdir / target)
        for step in instructions("RUN"):
            command = step.replace(PREFIX, str(folder / "prefix"))
            subprocess.run(command, shell=True, check=True, cwd=workdir, env=env, umask=0o077)
        shutil.rmtree(workdir)  # the last stage has only the prefix
        yield folder / "prefix"


def test_builder_is_sent_exactly_what_is_copied():
    lines = (ROOT / ".dockerignore").read_text(encoding="utf-8").splitlines()
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == {name for names, _ in copies() for name in names}


def test_image_names_a_numeric_user_that_is_not_root():
    assert int(instructions("USER")[-1]) > 0


def test_steps_ran_on_the_python_of_the_base_image(prefix):
    assert [path.name for path in (prefix / "lib").iterdir()] == [f"python{python_version()}"]


def pins_in(text):
    pins = re.findall(r"^(\S+)==(\S+)", text, re.M)
    return {(re.sub(r"[._]", "-", name.lower()), version) for name, version in pins}


def test_everything_installed_is_pinned(prefix):
    frozen = subprocess.run([prefix / "bin" / "pip", "freeze"], check=True, capture_output=True, encoding="utf-8")
    installed, pinned = pins_in(frozen.stdout), pins_in((ROOT / "constraints.txt").read_text(encoding="utf-8"))
    assert installed
    assert installed - pinned == set()


def test_entry_point_serves_and_traces_under_an_unknown_uid_with_no_home(lab, prefix, tmp_path):
    service, redis = lab.service(manifest(tool())), lab.redis()
    port, admin_port = free_port(), free_port()
    config = YAML(typ="safe").load(ROOT / "deploy" / "base" / "config.yaml")
    config |= {"host": "127.0.0.1", "port": port, "shutdownDelayMillis": 0, "bundles": [service.bundle()]}
    config["admin"] |= {"host": "127.0.0.1", "port": admin_port}
    config["auth"] = {"tokens": [{"subject": "agent", "token": "the-agents-token"}]}
    (path := prefix.parent / "config.yaml").write_text(json.dumps(config), encoding="utf-8")
    path.chmod(0o644)

    [entry_point] = exec_form("ENTRYPOINT")
    command = [entry_point.replace(PREFIX, str(prefix)), *exec_form("CMD")[:-1], path]
    env = {**SECRET, "REDIS_URL": redis.url, "OTEL_TRACES_EXPORTER": "console"}
    with (tmp_path / "spans").open("wb") as spans:
        process = subprocess.Popen(command, cwd="/", env=env, user=UID, group=0, extra_groups=[], stdout=spans)
    lab.callback(process.wait)
    lab.callback(process.kill)
    eventually(lambda: process.poll() is not None or all(map(accepts_connections, [port, admin_port])), seconds=60)
    assert process.poll() is None

    http = lab.enter_context(httpx.Client(timeout=30, trust_env=False))
    body, _ = rpc("tools/call", {"name": "echo", "arguments": {"a": 1}})
    headers = {"Authorization": "Bearer the-agents-token", "Host": config["allowedHosts"][0]}
    reply = http.post(f"http://127.0.0.1:{port}{config['publicPath']}", json=body, headers=headers)
    assert text_of(reply.json()["result"]) == '{"a":1}'
    for page in "/", "/metrics":
        assert "echo" in http.get(f"http://127.0.0.1:{admin_port}{page}", auth=("", SECRET["ADMIN_TOKEN"])).text
    process.terminate()
    assert process.wait(timeout=60) == 0
    assert "tools/call echo" in (tmp_path / "spans").read_text(encoding="utf-8")
