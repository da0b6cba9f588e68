"""Where a document's operations are reached. Only the configuration names the host."""

import contextlib
from urllib.parse import urlsplit

from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.routes import Routes, Template, base_path, template_of
from bundlegate_contract.config_schema import BundleConfig


class Addresses:
    def __init__(self, root: Node, bundle: BundleConfig) -> None:
        self._root = root
        self._document_url = bundle.openapi_url or ""
        address = urlsplit(bundle.base_endpoint or self._document_url)
        self.origin = f"{address.scheme}://{address.netloc}"
        has_path = bundle.base_endpoint and address.path.strip("/")
        self._base_path = address.path.rstrip("/").removesuffix("/.") if has_path else None
        self._routes: dict[str, Routes] = {}

    def add_routes(self, operations: list[Operation]) -> None:
        for operation in operations:
            with contextlib.suppress(LeftOutError):
                self.routes(operation).add(self.template(operation, set()).shape)

    def routes(self, operation: Operation) -> Routes:
        """Servers answer HEAD with the handler of GET. A path that only another method has runs no handler."""
        return self._routes.setdefault("GET" if operation.is_read else operation.method, Routes())

    def base_path(self, operation: Operation) -> str:
        if self._base_path is not None:
            return self._base_path
        return base_path((operation.node, operation.holder, self._root), self._document_url)[0]

    def template(self, operation: Operation, in_query: set[str]) -> Template:
        """Raises LeftOutError."""
        base = self.base_path(operation)
        operation.node.spend((len(base) + len(operation.path)) // 4)
        if "{" in base:
            reason = "the path of its server has a variable without a default. Give baseEndpoint the whole path."
            raise LeftOutError(operation.node, reason)
        return template_of(base, operation.path, in_query, operation.node)
