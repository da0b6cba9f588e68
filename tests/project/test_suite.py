"""The tests themselves, on a machine that offers them little."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT, missing, program

AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


def run_in_empty_environment(tmp_path, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path, *arguments]
    ended = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_tests_that_use_home_and_path_pass_where_neither_is_set(tmp_path):
    printed = run_in_empty_environment(tmp_path, "tests/cli/init/test_from_client.py", "-k", "vs_code")
    assert re.search(r"= \d+ passed", printed)


def test_run_ends_with_one_line_for_each_reason_to_skip(tmp_path):
    files = ["tests/gitlab/test_live.py", "tests/sources/openapi/test_real_documents.py"]
    printed = run_in_empty_environment(tmp_path, *files)
    summary = printed.partition("skipped tests, by reason")[2]
    lines = re.findall(r"(?m)^ +(\d+) .*?(\w+_\w+)", summary)
    assert sorted(variable for _, variable in lines) == ["BUNDLEGATE_TEST_DATA", "GITLAB_LIVE_PROJECT"]
    assert f" {sum(int(count) for count, _ in lines)} skipped" in summary


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [AUTHORITIES, AUTHORITIES]),
        ({"SSL_CERT_FILE": "own.pem", "NODE_EXTRA_CA_CERTS": "other.pem"}, ["own.pem", "other.pem"]),
        ({"SSL_CERT_DIR": "own"}, ["", AUTHORITIES]),
    ],
)
def test_scripts_tell_uv_and_npm_of_the_systems_authorities_unless_others_are_named(given, expected):
    if not Path(AUTHORITIES).exists():
        missing(f"this system has no {AUTHORITIES}")
    script = 'source scripts/venv.sh; sh -c \'echo "$SSL_CERT_FILE"; echo "$NODE_EXTRA_CA_CERTS"\''
    assert (
        subprocess.check_output([program("bash"), "-c", script], cwd=ROOT, env=given, text=True).splitlines()
        == expected
    )
