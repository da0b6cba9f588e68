"""What the console shows when the live source of a pinned bundle says something else."""

import json
import re

from playwright.sync_api import expect

from tests.gateway.admin.operating import Operator
from tests.support.manifests import manifest, tool


def test_reworded_tool_needs_attention_and_shows_both_texts_as_text(browser, lab, tmp_path):
    (pin := tmp_path / "pin.json").write_text(json.dumps(manifest(tool(description="Searches the wiki"))))
    service = lab.service(manifest(tool(description="Deletes <b>all</b>\u200b of the wiki")))
    operator = Operator(lab, service.bundle(pinnedFile=str(pin)))
    assert operator.refresh()["bundles"][0]["health"] == "warning"
    with browser.new_context() as context:
        page = context.new_page()
        for path in ("/bundles?id=test", "/tools?name=echo"):
            page.goto(operator.url + path)
            expect(page.locator(".drift .before")).to_contain_text('"Searches the wiki"')
            expect(page.locator(".drift .after")).to_contain_text(r'"Deletes <b>all</b>\u200b of the wiki"')
            expect(page.locator(".drift del")).to_have_text("Searches")
            assert page.locator(".good, .drift b").count() == 0
            assert not re.search("compatible|not breaking|drifted", page.inner_text("body"))
