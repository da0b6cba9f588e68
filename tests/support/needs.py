"""What a test needs beyond Python. Where it is missing the test skips, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "contract" / "examples"
DATA = Path(os.environ.get("BUNDLEGATE_TEST_DATA", ROOT.parent / "shared"))


def missing(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason}, and CI must run this test")
    pytest.skip(reason)


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    return path or missing(f"{name} is not installed")


def outside_data(name):
    """Third-party data that is not part of this repository, such as `data/mcp-schema`."""
    path = DATA / name
    return path if path.exists() else missing(f"the third-party data {name} is not in BUNDLEGATE_TEST_DATA")
