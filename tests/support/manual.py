"""The manual's pages and their fenced blocks, and a shell as its reader has one."""

import os
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.needs import ROOT, program

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
ENV = {
    **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "no_proxy": "127.0.0.1",
    "GIT_CONFIG_GLOBAL": os.devnull,
}
COMMIT = "git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Test --allow-empty"


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language=None):
    return [token.content for token in tokens(page) if token.type == "fence" and language in (None, token.info)]


def block(page, start):
    [found] = [each for each in blocks(page) if each.startswith(start)]
    return found


def claims_document():
    return block("docs/guides/openapi.md", "openapi:")


def shell(script, folder, **env):
    command = [program("bash"), "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=folder, env=ENV | env, capture_output=True, encoding="utf-8", check=False)
