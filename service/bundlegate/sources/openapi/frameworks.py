"""What the framework that generated a document does otherwise than the document says."""

import re
from typing import NamedTuple

from bundlegate.sources.openapi.nodes import Node
from bundlegate.sources.openapi.operations import Operation

_OF_FASTAPI = "Successful Response"
_OF_LITESTAR = ("Request fulfilled, document follows", "Document created, URL follows")
_OF_SPRINGDOC = "Generated server url"
_SPRING_TAG = re.compile(r"[a-z0-9-]+-controller")
_SPRINGFOX_ID = re.compile(r"Using(GET|POST|PUT|PATCH|DELETE)(_\d+)?$")


class Habits(NamedTuple):
    decodes_slashes: bool
    """It routes `a%2Fb` as `a/b`, also to a route that the document does not show."""
    reads_cookies_as_sent: bool
    """It undoes no percent-encoding in them."""
    is_spring: bool


def habits_of(root: Node, operations: list[Operation]) -> Habits:
    """Each framework is known by what it writes where its user has said nothing."""
    replies = [reply for operation in operations for _, reply in operation.node.members("responses")]
    descriptions = {reply.text("description") for reply in replies}
    is_fastapi = _OF_FASTAPI in descriptions or bool(root.at("components").at("schemas").get("HTTPValidationError"))
    is_spring = (
        any(server.text("description") == _OF_SPRINGDOC for server in root.items("servers"))
        or any(reply.at("content").get("*/*") is not None for reply in replies)
        or any(_SPRINGFOX_ID.search(operation.id) for operation in operations)
        or any(map(_SPRING_TAG.fullmatch, {tag for operation in operations for tag in operation.node.texts("tags")}))
    )
    return Habits(is_fastapi or not descriptions.isdisjoint(_OF_LITESTAR), is_fastapi, is_spring)
