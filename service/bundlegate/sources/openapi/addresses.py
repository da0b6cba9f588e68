"""Where a document's operations are reached. Only the configuration names a host that is called."""

import contextlib
from typing import NamedTuple
from urllib.parse import urlsplit

from bundlegate.core.jsontext import shown
from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.routes import Routes, Server, Template, host_of, server_of, template_of
from bundlegate_contract.config_schema import BundleConfig


class _Endpoint(NamedTuple):
    origin: str
    path: str | None
    """None leaves the path to the document."""


def _endpoint(url: str) -> _Endpoint:
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/.") if parts.path.strip("/") else None
    return _Endpoint(f"{parts.scheme}://{parts.netloc}", path)


class Addresses:
    def __init__(self, root: Node, bundle: BundleConfig) -> None:
        self._document_url = bundle.openapi_url or ""
        main = _endpoint(bundle.base_endpoint or self._document_url)
        self._main = main if bundle.base_endpoint else main._replace(path=None)
        self._others = {host_of(host): _endpoint(url) for host, url in bundle.server_endpoints.items()}
        self._servers = self._servers_of(root) or [Server("", "/" + root.text("basePath").lstrip("/"))]
        own_hosts = (host_of(urlsplit(url).netloc) for url in (self._document_url, self._main.origin))
        self._main_hosts = {"", *own_hosts, self._servers[0].host}
        self._routes: dict[tuple[str, str], Routes] = {}

    def add_routes(self, operations: list[Operation]) -> None:
        hosts = {self._server(operation).host for operation in operations}
        # Some generators name the one server in each operation, and none for the document.
        if len(hosts) == 1 and not self._servers[0].host:
            self._main_hosts |= hosts
        for operation in operations:
            with contextlib.suppress(LeftOutError):
                self.routes(operation).add(self.template(operation, set()).shape)

    def routes(self, operation: Operation) -> Routes:
        """Servers answer HEAD with the handler of GET. A path that only another method has runs no handler."""
        key = self.origin(operation), "GET" if operation.is_read else operation.method
        return self._routes.setdefault(key, Routes())

    def origin(self, operation: Operation) -> str:
        """Raises LeftOutError."""
        host = self._server(operation).host
        if host in self._others or host in self._main_hosts:
            return self._others.get(host, self._main).origin
        problem = f"its own server is on another host, {shown(host)}, which the gateway does not call unasked."
        raise LeftOutError(operation.node, f"{problem} Give that host's address in the bundle's serverEndpoints.")

    def base_path(self, operation: Operation) -> str:
        server = self._server(operation)
        path = self._others.get(server.host, self._main).path
        return server.path if path is None else path

    def template(self, operation: Operation, in_query: set[str]) -> Template:
        """Raises LeftOutError."""
        base = self.base_path(operation)
        operation.node.spend((len(base) + len(operation.path)) // 4)
        if "{" in base:
            reason = "the path of its server has a variable without a default. Give baseEndpoint the whole path."
            raise LeftOutError(operation.node, reason)
        return template_of(base, operation.path, in_query, operation.node)

    def _server(self, operation: Operation) -> Server:
        """Of the nearest list of servers, the first that can be reached."""
        servers = self._servers_of(operation.node) or self._servers_of(operation.holder) or self._servers
        return next(
            (each for each in servers if each.host in self._main_hosts or each.host in self._others), servers[0]
        )

    def _servers_of(self, holder: Node) -> list[Server]:
        return [server_of(node, self._document_url) for node in holder.items("servers")]
