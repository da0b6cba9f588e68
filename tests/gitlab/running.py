import json
import sys

from tests.gitlab.standin import TOKEN
from tests.support.gateway import GatewayProcess, text_of
from tests.support.waiting import eventually

COMMAND = (sys.executable, "-m", "bundlegate_gitlab")


class Tools(GatewayProcess):
    """`bundlegate-gitlab mcp`: the service behind a real gateway."""

    def __init__(self, url, *options, token=TOKEN, **variables):
        env = {"GITLAB_URL": url, "GITLAB_TOKEN": token, **variables}
        super().__init__({}, env=env, command=COMMAND, arguments=("mcp", "--port", "0", *options))
        self.wait_listening()
        eventually(self.ready)

    def ok(self, tool, /, **arguments):
        result = self.call(tool, arguments)
        assert not result["isError"], text_of(result)
        return json.loads(text_of(result))

    def error(self, tool, /, **arguments):
        result = self.call(tool, arguments)
        assert result["isError"], text_of(result)
        return text_of(result)
