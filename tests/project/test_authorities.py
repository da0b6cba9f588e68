"""The scripts' installers trust the authorities that the system trusts, with no variable to tell them so."""

import os
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.needs import ROOT, program

SYSTEM = "/etc/ssl/certs/ca-certificates.crt"
VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")


def run_as_a_script_would(*command, cwd, **variables):
    env = {name: value for name, value in os.environ.items() if name not in (*VARIABLES, "SSL_CERT_DIR")}
    script = ["bash", "-c", 'source "$0" && exec "$@"', ROOT / "scripts" / "venv.sh", *command]
    ended = subprocess.run(script, cwd=cwd, env=env | variables, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture
def system_authorities():
    if not Path(SYSTEM).exists() or any(os.environ.get(name, SYSTEM) != SYSTEM for name in VARIABLES):
        pytest.skip("this machine keeps its certificate authorities elsewhere")


@pytest.mark.usefixtures("system_authorities")
def test_uv_reaches_the_registry(tmp_path):
    (tmp_path / "wanted.in").write_text("six==1.16.0")
    assert "six==1.16.0" in run_as_a_script_would(
        find_uv_bin(), "pip", "compile", "--no-cache", "wanted.in", cwd=tmp_path
    )


@pytest.mark.usefixtures("system_authorities")
def test_npm_reaches_the_registry(tmp_path):
    options = "--fetch-retries=0", "--no-update-notifier", f"--cache={tmp_path}"
    assert run_as_a_script_would(program("npm"), "view", "ms@2.1.3", "version", *options, cwd=tmp_path) == "2.1.3\n"


@pytest.mark.usefixtures("system_authorities")
def test_variable_is_filled_in_only_where_it_is_unset(tmp_path):
    assert run_as_a_script_would("printenv", *VARIABLES, cwd=tmp_path, SSL_CERT_FILE="own.pem").split() == [
        "own.pem",
        SYSTEM,
    ]
