"""The manual builds as a site in strict mode, and stays short."""

import shutil

import pytest

from tests.support.manual import PAGES, shell
from tests.support.needs import ROOT

MOST_WORDS = 25_000


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    return tmp_path


def test_site_builds_and_its_search_knows_the_guides_and_the_reference(copy):
    built = shell("zensical build --strict", copy)
    assert built.returncode == 0, built
    index = (copy / "build/site/search.json").read_text(encoding="utf-8")
    assert [words for words in ("Mask personal data", "hiddenArguments") if words not in index] == []


@pytest.mark.parametrize("link", ["gone.md", "tutorial.md#gone"])
def test_broken_link_fails_the_build(copy, link):
    with (copy / "docs/index.md").open("a", encoding="utf-8") as page:
        page.write(f"\n[A link]({link})\n")
    assert shell("zensical build --strict", copy).returncode == 1


@pytest.mark.parametrize("guide", ["mkdocs.yml", "docs/index.md"])
def test_every_page_can_be_reached(guide):
    text = (ROOT / guide).read_text(encoding="utf-8")
    names = {str(page.relative_to(ROOT / "docs")) for page in (ROOT / "docs").rglob("*.md")} - {"index.md"}
    assert [name for name in names if name not in text] == []


def test_pages_that_are_written_by_hand_stay_short():
    texts = [page.read_text(encoding="utf-8") for page in PAGES]
    assert sum(len(text.split()) for text in texts if not text.startswith("<!-- Generated")) < MOST_WORDS
