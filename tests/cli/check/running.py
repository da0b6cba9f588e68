import json

from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.support.manifests import manifest, tool


def check(*arguments, **options):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False, **options)


def findings(*arguments, **options):
    return json.loads(check(*arguments, "--format", "json", **options).stdout)["findings"]


def taking(properties=None, **keywords):
    return {"type": "object", "properties": properties or {}, **keywords}


def clean(name="echo", **fields):
    """A tool that draws no warning, unless these fields do."""
    return tool(name, **{"inputSchema": taking(), **fields})


def text_of(*tools, **fields):
    return json.dumps(manifest(*tools, **fields), ensure_ascii=False)


def found_in(*tools, **fields):
    return [
        (finding["rule"], finding["pointer"].removeprefix("/tools/0"))
        for finding in findings("-", input=text_of(*tools, **fields))
    ]
