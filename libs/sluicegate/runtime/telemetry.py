"""Starting a server's logs, traces and metrics."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

from sluicegate.errors import SluicegateError
from sluicegate.runtime import logs, monitor
from sluicegate.runtime.settings import Settings

_OTLP = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}


@contextmanager
def telemetry(service: str, settings: Settings) -> Iterator[None]:
    logs.configure(service, settings.log_level)
    own = Resource.create({"service.name": f"sluicegate-{service}".removesuffix("-embedded")})
    provider = TracerProvider(resource=own.merge(OTELResourceDetector().detect()))
    for exporter in _exporters():
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    if settings.metrics_port:
        monitor.serve(settings.metrics_host, settings.metrics_port)
    try:
        yield
    finally:
        provider.shutdown()


def otlp_http_url() -> str | None:
    """Where traces go over OTLP/HTTP, which is the only protocol that Triton exports."""
    if "otlp_proto_http" not in _exporter_names():
        return None
    base = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
    return os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or f"{base.rstrip('/')}/v1/traces"


def _otlp(option: str) -> str | None:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{option}", f"OTEL_EXPORTER_OTLP_{option}")
    return next(filter(None, map(os.environ.get, names)), None)


def _exporter_names() -> list[str]:
    """Unlike the SDK's default, nothing is exported until an endpoint or an exporter is named."""
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    named = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp("ENDPOINT") else "none")
    protocol = _otlp("PROTOCOL") or "http/protobuf"
    names = [name for name in named.replace(",", " ").split() if name != "none"]
    return [_OTLP.get(protocol, protocol) if name == "otlp" else name for name in names]


def _exporters() -> Iterator[SpanExporter]:
    for name in _exporter_names():
        known = entry_points(group="opentelemetry_traces_exporter")
        if name not in known.names:
            raise SluicegateError(
                f"There is no trace exporter for {name!r}. "
                "Check OTEL_TRACES_EXPORTER and OTEL_EXPORTER_OTLP_PROTOCOL."
            )
        yield known[name].load()()
