"""The same typed function on either library. Arguments: `bundlegate` or `fastmcp`, then the port."""

import os
import sys
from datetime import date, timedelta

from pydantic import BaseModel


class Line(BaseModel):
    item: str
    units: int = 1


class Quote(BaseModel):
    units: int
    arrives: date


def quote(lines: list[Line], ordered: date, express: bool = False) -> Quote:
    """Says when an order would arrive."""
    return Quote(units=sum(line.units for line in lines), arrives=ordered + timedelta(days=1 if express else 3))


async def quote_async(lines: list[Line], ordered: date, express: bool = False) -> Quote:
    """Says when an order would arrive."""
    return quote(lines, ordered, express)


library, port = sys.argv.pop(1), int(sys.argv.pop(1))
if library == "fastmcp":
    os.environ |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "ERROR"}
    import uvicorn
    from fastmcp import FastMCP

    server = FastMCP("typed")
    for function in (quote, quote_async):
        server.tool(function, annotations={"readOnlyHint": True})
    app = server.http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=port, http="zttp", log_level="warning", access_log=False)
else:
    from bundlegate.toolservice import Service

    os.environ.pop("TOOL_SERVICE_KEY", None)
    os.environ["PORT"] = str(port)
    service = Service("typed")
    for function in (quote, quote_async):
        service.tool(function, read_only=True)
    service.run()
