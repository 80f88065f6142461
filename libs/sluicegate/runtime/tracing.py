"""Spans around stages, and their context in headers. It needs only OpenTelemetry's API.

A span never holds an exception's message, which could quote the exchange.
"""

import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager
from typing import TypeVar

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import Attributes

Request = TypeVar("Request")
Item = TypeVar("Item")

_tracer = trace.get_tracer("sluicegate")
# Not the global propagator: baggage is a caller's free text, and decisions hold none.
_propagator = TraceContextTextMapPropagator()


def headers() -> dict[str, str]:
    """The current span's `traceparent` and `tracestate`."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier


def parent_in(carrier: Mapping[str, str]) -> Context:
    return _propagator.extract(carrier)


def start(
    name: str,
    kind: SpanKind = SpanKind.INTERNAL,
    parent: Context | None = None,
    attributes: Attributes = None,
) -> Span:
    return _tracer.start_span(name, parent, kind, attributes)


def inside(span: Span) -> AbstractContextManager[Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def unsampled() -> AbstractContextManager[Span]:
    """Work in this block is left out of traces, in every service that it reaches."""
    ids = random.getrandbits(127) + 1, random.getrandbits(63) + 1
    return inside(NonRecordingSpan(SpanContext(*ids, is_remote=False)))


@contextmanager
def ending(span: Span) -> Iterator[None]:
    """Ends the span with the block. Being cancelled is no error, since every block cancels."""
    try:
        yield
    except Exception as error:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR)
        raise
    finally:
        span.end()


@contextmanager
def during(span: Span) -> Iterator[Span]:
    with ending(span), inside(span):
        yield span


async def over(span: Span, items: AsyncGenerator[Item]) -> AsyncGenerator[Item]:
    """The span is current while an item is being made, and not while the reader has it."""
    own = trace.set_span_in_context(span)
    with ending(span):
        async with aclosing(items):
            while True:
                before = context.attach(own)  # `inside` costs several times as much a token.
                try:
                    item = await anext(items, None)
                finally:
                    context.detach(before)
                if item is None:
                    return
                yield item


def streaming(
    service: str, stage: Callable[[Request], AsyncGenerator[Item]]
) -> Callable[[Request], AsyncGenerator[Item]]:
    """For a stage in this process, the span that its gRPC server would make."""
    return lambda request: over(start(f"sluicegate.{service}"), stage(request))


def unary(
    service: str, stage: Callable[[Request], Awaitable[Item]]
) -> Callable[[Request], Awaitable[Item]]:
    async def call(request: Request) -> Item:
        with during(start(f"sluicegate.{service}")):
            return await stage(request)

    return call
