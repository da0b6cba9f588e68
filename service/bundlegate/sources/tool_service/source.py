"""A Tool Service as a source."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from bundlegate.admission.translation import Translation
from bundlegate.config.bundles import locator_of
from bundlegate.net.egress import Egress
from bundlegate.protocol.results import Completion
from bundlegate.sources.documents import Document
from bundlegate.sources.seam import Call, Fetched
from bundlegate.sources.tool_service.translation import translate
from bundlegate_contract.config_schema import BundleConfig, Config

if TYPE_CHECKING:
    from bundlegate.sources.tool_service.execution import Executor


class ToolService:
    noun = "Tool Service"
    _executor: "Executor"

    def __init__(self, bundle: BundleConfig, key: str, config: Config) -> None:
        """`key` is the bundle's place in the configuration. Raises ConfigError."""
        self._bundle = bundle
        self._limits = config.limits
        self._egress = Egress.of(bundle, key)
        self._manifest = Document(
            locator_of(bundle), bundle.headers, self._egress, config.manifest_timeout_millis, config.limits
        )

    async def fetch(self, etag: str | None) -> Fetched:
        return await self._manifest.fetch(etag)

    def translate(self, text: bytes) -> Translation:
        return translate(text, self._bundle, self._limits)

    def open(self) -> None:
        from bundlegate.sources.tool_service.execution import Executor  # `check` is spared the import of aiohttp

        self._executor = Executor(self._bundle, self._egress, self._limits)

    def execute(self, call: Call) -> Awaitable[Completion]:
        return self._executor.execute(call)

    async def close(self) -> None:
        await self._executor.close()
