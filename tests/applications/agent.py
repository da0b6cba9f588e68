"""The official Python client, which logs in by itself and is used from a test that is not async."""

import json

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.oauth import BrowserAuth


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


class Agent:
    """A client of `url` that acts for the user `login`. `options` go to the SDK's `Client`."""

    def __init__(self, lab, url, login, **options):
        self.login = login
        self.visited = []
        """Every URL that the user's browser has opened."""
        auth = BrowserAuth("bundlegate tests", open_url=self._log_in)
        self._credentials = auth.for_server(url)
        self._portal = lab.enter_context(start_blocking_portal())
        client = Client(url, auth=auth, cache=None, **options)
        self.client = lab.enter_context(self._portal.wrap_async_context_manager(client))

    async def _log_in(self, url):
        """Does what the user does in a browser: follows the link, and fills in the issuer's form."""

        async def record(request):
            self.visited.append(request.url)

        async with httpx2.AsyncClient(
            follow_redirects=True, trust_env=False, event_hooks={"request": [record]}
        ) as http:
            form = (await http.get(url)).raise_for_status()
            (await http.post(form.url, data={"login": self.login})).raise_for_status()

    def access_token(self):
        return self._portal.call(self._credentials.get_access_token)

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def call(self, tool, /, **arguments):
        """The whole result, which may be an error."""
        return self._portal.call(self.client.call_tool, tool, arguments)

    def do(self, tool, /, **arguments):
        """The JSON that a successful call returns."""
        result = self.call(tool, **arguments)
        assert not result.is_error, text_of(result)
        return json.loads(result.content[0].text)
