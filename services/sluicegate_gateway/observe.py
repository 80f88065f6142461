"""An answer's span, in OpenTelemetry's GenAI conventions, and its time to first text."""

import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from opentelemetry.trace import Span, SpanKind

from sluicegate.runtime import metrics, tracing
from sluicegate.runtime.stages import ReleaseStage
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Release
from sluicegate_gateway.completion import REASONS


def observed(
    fusion: ReleaseStage, exchange: Exchange, headers: Mapping[str, str]
) -> AsyncGenerator[Release]:
    sampling, model = exchange.sampling, exchange.model
    attributes: dict[str, str | float] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "sluicegate",
        "gen_ai.request.model": model,
        "gen_ai.response.model": model,
        "gen_ai.response.id": exchange.id,
        "gen_ai.request.temperature": sampling.temperature,
    }
    for name in ("top_p", "seed", "max_tokens"):
        if sampling.HasField(name):
            attributes[f"gen_ai.request.{name}"] = getattr(sampling, name)
    span = tracing.start(f"chat {model}", SpanKind.SERVER, tracing.parent_in(headers), attributes)
    return tracing.over(span, _measured(fusion, exchange, span))


async def _measured(
    fusion: ReleaseStage, exchange: Exchange, span: Span
) -> AsyncGenerator[Release]:
    began, silent, finishes = time.monotonic(), True, []
    async with aclosing(fusion(exchange)) as releases:
        async for release in releases:
            if silent and release.HasField("text"):
                silent = False
                metrics.FIRST_TEXT.observe(time.monotonic() - began)
            elif release.HasField("finish"):
                finishes.append(finish := release.finish)
                span.set_attributes(
                    {
                        "gen_ai.response.finish_reasons": [REASONS[f.reason] for f in finishes],
                        "gen_ai.usage.input_tokens": finish.prompt_tokens,
                        "gen_ai.usage.cache_read.input_tokens": finish.cached_tokens,
                        "gen_ai.usage.output_tokens": sum(f.completion_tokens for f in finishes),
                    }
                )
            yield release
