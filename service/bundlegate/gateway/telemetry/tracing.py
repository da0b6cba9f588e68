"""Records an OpenTelemetry span for each call. It is imported only when the OTEL_ variables ask for traces."""

import logging
import os
import threading

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from bundlegate.catalog.tools import Tool
from bundlegate.core.errors import ConfigError
from bundlegate.net.asgi import Headers

_W3C = TraceContextTextMapPropagator()
_FIELDS = ("traceparent", "tracestate")
_FLUSH_SECONDS = 2


class CallSpan:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def passed_on(self, headers: Headers) -> Headers:
        """Returns the caller's headers, changed so that this span becomes the parent of the service's span."""
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(self._span))
        others = {name: value for name, value in headers.items() if name not in (b"traceparent", b"tracestate")}
        return others | {name.encode(): value.encode() for name, value in carrier.items()}

    def end(self, outcome: str, request_id: str) -> None:
        self._span.set_attribute("bundlegate.request_id", request_id)
        if outcome != "ok":
            self._span.set_attribute("error.type", outcome)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


class Tracing:
    def __init__(self) -> None:
        # These two loggers quote what they cannot parse, which may be a caller's tracestate or the collector's
        # credentials.
        logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)
        logging.getLogger("opentelemetry.util.re").addFilter(_without_values)
        named = OTELResourceDetector().detect().attributes.get("service.name")
        resource = Resource.create({} if named else {"service.name": "bundlegate"})
        try:
            self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            self._provider.add_span_processor(BatchSpanProcessor(_exporter()))
        except ValueError as error:
            raise ConfigError(f"An OTEL_ variable is not valid: {error}") from None
        self._tracer = self._provider.get_tracer("bundlegate")

    def start(self, tool: Tool, headers: Headers) -> CallSpan:
        sent = {name: headers[name.encode()].decode("latin-1") for name in _FIELDS if name.encode() in headers}
        parent = _W3C.extract(sent)
        facts = {"mcp.method.name": "tools/call", "gen_ai.tool.name": tool.name, "bundlegate.bundle": tool.bundle_id}
        return CallSpan(self._tracer.start_span(f"tools/call {tool.name}", parent, trace.SpanKind.SERVER, facts))

    def stop(self) -> None:
        """Exports the remaining spans. It blocks for two seconds at most, even if the exporter is still retrying."""
        flush = threading.Thread(target=self._provider.shutdown, daemon=True)
        flush.start()
        flush.join(_FLUSH_SECONDS)


def _without_values(record: logging.LogRecord) -> bool:
    record.msg, record.args = "An entry of OTEL_EXPORTER_OTLP_HEADERS is not name=value, and is left out.", ()
    return True


def _exporter() -> SpanExporter:
    kind = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if kind == "console":
        return ConsoleSpanExporter()
    if kind != "otlp":
        raise ConfigError("OTEL_TRACES_EXPORTER must be otlp, console or none.")
    if protocol not in (None, "", "http/protobuf"):
        raise ConfigError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which collectors serve on port 4318.")
    return OTLPSpanExporter()
