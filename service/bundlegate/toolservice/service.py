"""A Tool Service that is written as typed functions."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from litestar import Litestar

from bundlegate.catalog.admission.manifest import admit_manifest
from bundlegate.catalog.admission.translation import Translation
from bundlegate.catalog.admission.verdicts import Refusal, Terms
from bundlegate.catalog.advice.warnings import warnings_on
from bundlegate.config.deadlines import USUAL_CAP_MILLIS
from bundlegate.core.findings import Finding
from bundlegate.core.jsontext import shown
from bundlegate.gate import Doorway
from bundlegate.toolservice.command import run_command
from bundlegate.toolservice.fractions import FOR_PYDANTIC
from bundlegate.toolservice.replies import DefinitionError, json_of
from bundlegate.toolservice.routes import KEY_HEADER, LIMITS, Guard, application
from bundlegate.toolservice.signatures import TypedTool
from bundlegate.toolservice.threads import THREADS

Function = TypeVar("Function", bound=Callable[..., Any])

_HINTS = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "idempotent": "idempotentHint",
    "open_world": "openWorldHint",
}


class Options(TypedDict, total=False):
    name: str
    title: str
    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool
    version: str
    timeout_millis: int
    meta: Mapping[str, Any]
    threads: int


class _Built(NamedTuple):
    manifest: bytes
    tools: dict[str, TypedTool]
    reads: set[str]


class Service:
    """`bundle_id` is the bundle's `id` in the gateway. `version` and `meta` go into every tool's `_meta`."""

    def __init__(self, bundle_id: str, *, version: str = "1.0.0", meta: Mapping[str, Any] | None = None) -> None:
        self._bundle_id = bundle_id
        self._meta = {"version": version, **(meta or {})}
        self._declared: list[tuple[Callable[..., Any], dict[str, Any]]] = []
        self._built: _Built | None = None

    @overload
    def tool(self, function: Function, /, **options: Unpack[Options]) -> Function: ...
    @overload
    def tool(self, /, **options: Unpack[Options]) -> Callable[[Function], Function]: ...
    def tool(self, function: Any = None, /, **options: Unpack[Options]) -> Any:
        """Makes a tool of a function, which it leaves as it is. It is read at the start, once all its types exist."""
        if function is None:
            return lambda decorated: self.tool(decorated, **options)
        if not inspect.isroutine(function):
            raise DefinitionError(f"{function!r} is not a function or a method. A tool's name is given as name=.")
        self._declared.append((function, dict(options)))
        self._built = None
        return function

    def manifest(self) -> bytes:
        """As it is served. Raises DefinitionError."""
        return self._build().manifest

    def warnings(self) -> list[Finding]:
        """What `bundlegate check --strict` would not pass. Raises DefinitionError."""
        return list(chain.from_iterable(warnings_on(self.manifest(), LIMITS, USUAL_CAP_MILLIS)))

    def app(
        self,
        *,
        doorway: Doorway | None = None,
        key: str | None = None,
        key_header: str = KEY_HEADER,
        max_body_bytes: int = LIMITS.max_request_bytes,
    ) -> Litestar:
        """An ASGI application. Without `doorway` it answers to loopback names only. Raises DefinitionError."""
        manifest, tools, reads = self._build()
        functions = {name: tool.call for name, tool in tools.items()}
        return application(manifest, functions, reads, Guard(doorway, key, key_header), FOR_PYDANTIC, max_body_bytes)

    def run(self, *, host: str = "127.0.0.1", port: int = 9000, key: str | None = None) -> None:
        """Does what the command line says: serves until SIGTERM or Ctrl-C, or prints the manifest. Then it exits."""
        run_command(default_map={"host": host, "port": port}, obj=(self, key))

    def _build(self) -> _Built:
        if self._built:
            return self._built
        entries, tools, mistakes = [], {}, []
        places: dict[str, str] = {}
        for function, options in self._declared:
            name, place = str(options.get("name", function.__name__)), _place_of(function)
            problems = [
                f"`{option}` is not an option. There are: {', '.join(Options.__annotations__)}."
                for option in options
                if option not in Options.__annotations__
            ]
            if name in places:
                problems.append(f"Its name is already used at {places[name]}. Rename one.")
            try:
                if not isinstance(threads := options.get("threads", THREADS), int) or threads < 1:
                    raise DefinitionError("`threads` must be 1 or more.")
                tools[name] = TypedTool(function, threads)
                if name not in places:
                    entries.append(self._entry(name, tools[name], options))
            except DefinitionError as error:
                problems += str(error).splitlines()
            places.setdefault(name, place)
            mistakes += [f"{place}: tool {shown(name)}: {problem}" for problem in problems]
        text = json_of({"bundleId": self._bundle_id, "tools": entries})
        for fault in _refusals(text):
            where = f"{places[fault.tool]}: tool {shown(fault.tool)}: " if fault.tool and fault.tool in places else ""
            mistakes.append(where + fault.message)
        if mistakes:
            raise DefinitionError("\n".join(mistakes))
        reads = {entry["name"] for entry in entries if entry.get("annotations", {}).get("readOnlyHint")}
        self._built = _Built(text, tools, reads)
        return self._built

    def _entry(self, name: str, tool: TypedTool, options: dict[str, Any]) -> dict[str, Any]:
        hints = _renamed(options, _HINTS)
        meta = self._meta | _renamed(options, {"version": "version", "timeout_millis": "timeoutMillis"})
        return {
            "name": name,
            **_renamed(options, {"title": "title"}),
            **tool.entry,
            **({"annotations": hints} if hints else {}),
            "_meta": {**meta, **options.get("meta", {})},
        }


def _renamed(options: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    return {field: options[option] for option, field in fields.items() if option in options}


def _place_of(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else function.__name__


def _refusals(manifest: bytes) -> tuple[Finding, ...]:
    """By the gateway's own admission."""
    verdict = admit_manifest(Translation(manifest, manifest, defaultdict(str)), Terms())
    return verdict.findings if isinstance(verdict, Refusal) else ()
