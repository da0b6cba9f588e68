"""What a test needs beyond Python. Where it is missing the test skips, except in CI, where it fails."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "contract" / "examples"
DATA = os.environ.get("BUNDLEGATE_TEST_DATA")


def missing(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason}, and CI must run this test")
    pytest.skip(reason)


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    return path or missing(f"{name} is not installed")


def has_data(name):
    return bool(DATA) and Path(DATA, name).exists()


def outside_data(name):
    """Third-party data that is not part of this repository, such as `data/mcp-schema`."""
    if not DATA:
        missing("third-party data is needed, and BUNDLEGATE_TEST_DATA does not name its folder")
    if not has_data(name):
        missing(f"the third-party data {name} is not in BUNDLEGATE_TEST_DATA")
    return Path(DATA, name)


def node():
    """A Node that can run the packages of package.json, which are installed."""
    path = program("node")
    version = subprocess.run([path, "--version"], check=True, capture_output=True, encoding="utf-8").stdout.strip()
    if int(version.removeprefix("v").partition(".")[0]) < 22:
        missing(f"Node 22 or later is not on PATH (found {version})")
    for name, pinned in json.loads((ROOT / "package.json").read_bytes())["devDependencies"].items():
        installed = ROOT / "node_modules" / name / "package.json"
        if not installed.exists() or json.loads(installed.read_bytes())["version"] != pinned:
            missing(f"the npm package {name} {pinned} is not installed")
    return path


def python_of(folder, requirements):
    """The Python of a virtual environment that scripts/test has installed. Both paths are relative to ROOT."""
    installed = ROOT / folder / "installed"
    if not installed.exists() or installed.read_bytes() != (ROOT / requirements).read_bytes():
        missing(f"the packages of {requirements} are not in {folder}, where scripts/test installs them")
    return ROOT / folder / "bin" / "python"


def agents_python():
    """The Python that has the clients on mcp 1.x."""
    return python_of(".agents", "tests/outside/agents/requirements.txt")
