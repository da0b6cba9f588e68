"""A REST service as a source."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from yarl import URL

from bundlegate.catalog.admission.translation import Translation
from bundlegate.core.memory import OverBudgetError
from bundlegate.protocol.results import Completion
from bundlegate.schemas.faults import Fault
from bundlegate.sources.failure_reasons import of_faults
from bundlegate.sources.interface import Call, Fetched, invalid_arguments
from bundlegate.sources.openapi.bindings import Binding
from bundlegate.sources.openapi.gathering import Gatherer, of_file
from bundlegate.sources.openapi.importer import translate
from bundlegate.sources.openapi.requests import Request, request_of
from bundlegate.sources.openapi.styles import UnsendableError
from bundlegate.sources.upstream import Upstream
from bundlegate_contract.config_schema import BundleConfig, Config

_ACCEPT = "application/json, application/yaml;q=0.9, */*;q=0.8"
_SMALL_BYTES = 16 * 1024
# The decoded value, the parts and the whole body. Percent-encoding triples the last two.
_GROWTH_OF_A_BODY, _GROWTH_OF_A_FORM = 4, 10
_writer = ThreadPoolExecutor(1, "request")


class RestService:
    noun = "REST service"

    def __init__(self, bundle: BundleConfig, key: str, config: Config) -> None:
        """`key` is the bundle's place in the configuration. Raises ConfigError."""
        self._bundle = bundle
        self._limits = config.limits
        self._upstream = Upstream(bundle, key, config)
        if bundle.openapi_url:
            self.gatherer = Gatherer(bundle.openapi_url, self._read, config.limits)
        else:
            self.gatherer = of_file(bundle.openapi_file or "", config.limits)

    async def _read(self, url: str, etag: str | None) -> Fetched:
        return await self._upstream.document(url, self.noun, _ACCEPT).fetch(etag)

    async def fetch(self, etag: str | None) -> Fetched:
        return await self.gatherer.fetch(etag)

    def translate(self, text: bytes) -> Translation:
        return translate(text, self._bundle, self._limits)

    def open(self) -> None:
        self._upstream.open(self.noun, {})

    async def execute(self, call: Call) -> Completion:
        binding: Binding = call.tool.binding
        try:
            if len(call.arguments) > _SMALL_BYTES:
                url, headers, body = await _large_request(call, binding)
            else:
                url, headers, body = request_of(binding, call.arguments)
        except UnsendableError as error:
            call.cause = of_faults(call.tool, [Fault((error.argument,), "", "")])
            return invalid_arguments(f"- {error}")
        except OverBudgetError as error:
            return call.failure("over_budget", f"The request is too large to be written now: {error}.")
        for key in binding.credentials:
            self._upstream.secrets.add_key(key)
        address = URL(url, encoded=True)
        return await self._upstream.calls.send(call, binding.method, address, headers, body, binding.expected)

    async def close(self) -> None:
        await self._upstream.close()


async def _large_request(call: Call, binding: Binding) -> Request:
    """JSON is only copied. Any other body is written on a thread, so that other calls go on."""
    kind = binding.body.kind if binding.body else "json"
    call.account.take(len(call.arguments) * (_GROWTH_OF_A_FORM if kind == "form" else _GROWTH_OF_A_BODY))
    if kind == "json":
        return request_of(binding, call.arguments)
    return await asyncio.get_running_loop().run_in_executor(_writer, request_of, binding, call.arguments)
