"""Joins each tool of the manifest to its function, behind the checks that every call passes."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from importlib import import_module
from importlib.resources import files
from typing import Any, get_type_hints

from litestar import Litestar

from bundlegate.admission.compiling import validator_for
from bundlegate.admission.schemas import ToolSchema
from bundlegate.gate import Doorway
from bundlegate.toolservice import ToolError, ToolFunction, tool_service
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.errors import invalid
from bundlegate_gitlab.rules import broken_rules

BUNDLE_ID = "gitlab"
# Under the manifest's timeoutMillis, so that no step of a call is sent after the gateway has given up on it.
_DEADLINE_SECONDS = 28
_MAY_BE_EMPTY = {"description"}


def manifest(*, read_only: bool = False) -> dict[str, Any]:
    whole: dict[str, Any] = json.loads((files("bundlegate_gitlab_contract") / "manifest.json").read_bytes())
    tools = [tool for tool in whole["tools"] if tool["annotations"]["readOnlyHint"] or not read_only]
    return {**whole, "tools": tools}


def gitlab_service(gitlab: GitLab, *, read_only: bool, doorway: Doorway, key: str | None) -> Litestar:
    published = manifest(read_only=read_only)
    functions = {tool["name"]: _checked(tool, gitlab) for tool in published["tools"]}
    return tool_service(published, functions, doorway=doorway, key=key)


def _checked(tool: dict[str, Any], gitlab: GitLab) -> ToolFunction:
    name, required = tool["name"], tool["inputSchema"].get("required", ())
    module = import_module(f"bundlegate_gitlab.subjects.{tool['_meta']['subject']}")
    function: Callable[[GitLab, Any], Awaitable[Any]] = getattr(module, name)
    model = get_type_hints(function)["args"]
    schema = ToolSchema(validator_for(tool["inputSchema"]))

    async def call(arguments: dict[str, Any]) -> Any:
        # The gateway has checked them, but a token stands behind this service, and it can be called directly.
        if mismatch := schema.mismatch(arguments):
            raise invalid(f"Invalid arguments:\n{mismatch}")
        # Models fill unused parameters with "". A parameter for which that would be harmful forbids it in its schema.
        arguments = {k: v for k, v in arguments.items() if v != "" or k in required or k in _MAY_BE_EMPTY}
        if problems := list(broken_rules(name, arguments)):
            raise invalid(" ".join(problems[:20]))
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                return await function(gitlab, model.model_validate(arguments, strict=False))
        except TimeoutError:
            raise ToolError(504, f"GitLab did not answer within {_DEADLINE_SECONDS} s.") from None
        except ToolError as error:
            raise ToolError(error.status, str(error).replace(gitlab.instance.token, "[token]")) from None

    return call
