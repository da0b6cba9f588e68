"""What the manual's examples take for granted: files, variables, and services in place of its sample hosts."""

import json
import re
from functools import cached_property

from tests.support.demo import running_demo
from tests.support.manual import block, claims_document, shell
from tests.support.needs import ROOT

SECRET = "a-value-long-enough-for-a-secret"
ANSWER = "in force"
MANIFEST = json.dumps(
    {
        "bundleId": "insurance-processing",
        "tools": [
            {
                "name": "processing.contract.inquiry",
                "description": "Finds a contract by its number.",
                "inputSchema": {
                    "type": "object",
                    "properties": {"contractNo": {"type": "string", "minLength": 1}},
                    "required": ["contractNo"],
                },
                "annotations": {"readOnlyHint": True},
                "_meta": {"version": "1.0.0", "timeoutMillis": 3000},
            }
        ],
    }
)
_ORIGIN = re.compile(r"https?://[\w.-]+(?::\d+)?(?=(/[\w/-]*)?)")


class Stage:
    """Each part starts when an example first needs it."""

    def __init__(self, lab, folder):
        self._lab, self._folder = lab, folder
        self.manifest = MANIFEST
        self.service = lab.service(self.manifest)
        self.service.routes["/v3/api-docs"] = claims_document()
        self.service.routes["/tools/processing.contract.inquiry"] = {"status": ANSWER}
        self.env = dict.fromkeys(
            ["KEY", "JOB_TOKEN", "ADMIN_TOKEN", "MCP_TOKEN", "GITLAB_TOKEN", "GITLAB_SERVICE_KEY"], SECRET
        )
        self.env |= {"GITLAB_URL": self.service.url, "OTHER": str(ROOT)}

    @cached_property
    def demo(self):
        return self._lab.enter_context(running_demo(self._folder))

    @cached_property
    def guarded(self):
        """A gateway that asks for the token."""
        auth = {"tokens": [{"subject": "agent", "token": SECRET}]}
        return self._lab.gateway(self.service.bundle(json.loads(self.manifest)["bundleId"]), auth=auth)

    def on_loopback(self, text, mcp_url=None):
        """Every URL is replaced, so no example can reach the host that it names."""

        def origin(url):
            if url[1] == "/mcp":
                return (mcp_url or self.demo.url).removesuffix("/mcp")
            return self.demo.console_url.rstrip("/") if url[1] == "/status" else self.service.url

        return _ORIGIN.sub(origin, text)

    def furnish(self, folder, script):
        files = {"manifest.json": self.manifest, "claims.yaml": claims_document()}
        if "bundlegate.yaml" in script:
            files["bundlegate.yaml"] = self.on_loopback(block("README.md", "bundles:"))
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        if "wiki.json" in script:
            shell("bundlegate pull --config bundlegate.yaml wiki > wiki.json", folder).check_returncode()
