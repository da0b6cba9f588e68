import json
from collections import Counter

import pytest

from tests.support.lab import Lab
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

MIRRORED = {
    "region": {"type": "string", "x-mcp-header": "Region"},
    "count": {"type": "integer", "x-mcp-header": "Count"},
    "dry": {"type": "boolean", "x-mcp-header": "Dry"},
}
BLOCKS = [
    {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    {"type": "resource_link", "uri": "https://example.com/a", "name": "a"},
]


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip. pytest's own `-rs` has one for each place, which makes hundreds."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    if reasons:
        terminalreporter.section("skipped tests, by reason")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5} {reason.removeprefix('Skipped: ')}")


@pytest.fixture(scope="session")
def gateway():
    """Default settings but for a small request limit, and an environment that asks Litestar for traces."""
    with Lab() as lab:
        mirrored = tool("mirrored", inputSchema={"type": "object", "properties": MIRRORED})
        service = lab.service(manifest(tool(), mirrored, tool("blocks")))
        service.routes["/tools/blocks"] = Answer(
            json.dumps({"content": BLOCKS}), content_type="application/vnd.bundlegate.result+json"
        )
        yield lab.gateway(service.bundle(), limits={"maxRequestBytes": 100_000}, env={"LITESTAR_DEBUG": "1"})


@pytest.fixture
def lab():
    with Lab() as parts:
        yield parts


@pytest.fixture(scope="module")
def module_lab():
    """For parts that the tests of one file share, since a gateway takes a second to start."""
    with Lab() as parts:
        yield parts
