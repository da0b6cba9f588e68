"""The tools to fuzz. Each succeeds on any valid arguments, and each has another kind of reply."""

from tests.support.manifests import manifest, tool
from tests.support.service import Answer


def _object(properties, *required, **keywords):
    return {"type": "object", "properties": properties, "required": list(required), **keywords}


_INQUIRY = _object(
    {
        "contractNo": {"type": "string", "pattern": "^C-[0-9]{4}$", "maxLength": 6},
        "detail": {"enum": ["brief", "full"]},
    },
    "contractNo",
    additionalProperties=False,
)
_CLAIM = _object(
    {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "priority": {"type": "integer", "minimum": 0, "maximum": 9, "x-mcp-header": "Priority"},
        "items": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/item"}},
    },
    "region",
    **{"$defs": {"item": _object({"amount": {"type": "number", "exclusiveMinimum": 0}}, "amount")}},
)
_CHART = {
    "content": [
        {"type": "text", "text": "차트", "annotations": {"priority": 1, "internal": 1}, "internal": 1},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "uri": "urn:chart", "name": "chart"},
    ]
}
TOOLS = [
    tool(
        "contract.inquiry",
        inputSchema=_INQUIRY,
        outputSchema=_INQUIRY,
        title="Inquiry",
        annotations={"readOnlyHint": True, "internal": 1},
        icons=[{"src": "data:,", "internal": 1}],
        meta={"timeoutMillis": 30000},
    ),
    tool("claims/file", inputSchema=_CLAIM, endpoint="/claims"),
    tool("chart", inputSchema=_object({"wide": {"type": "boolean"}})),
]
SETTINGS = {"defaultTimeoutMillis": 30000}


def fixture_service(lab):
    service = lab.service(manifest(*TOOLS))
    service.routes["/tools/chart"] = Answer(_CHART, content_type="application/vnd.bundlegate.result+json")
    return service
