"""What the peer calls: the bare engine, and the classifier as a batching service beside it.

The two share a thread as they do in Sluicegate, so the peer loses nothing to contention. The
classifier has Sluicegate's prefix cache, unless a call asks to do without.

    python -m benchmarks.peer.host BUNDLE STATE_DIR
"""

import asyncio
import sys
import uuid
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import replace

from aiohttp import web

from benchmarks.in_turn import keep_long_steps
from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.lifecycle import settle, stop_signal
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.review_pb2 import ReviewRequest
from sluicegate_cli.embedded import load_models
from tests.support.live import serving


async def main(name: str, state_dir: str) -> None:
    bundle = open_bundle(name)
    rules = bundle.rules("exchange")

    async def classify(request: web.Request) -> web.Response:
        body, fresh = await request.json(), uuid.uuid4().hex
        asked = ReviewRequest(
            exchange_id=fresh,
            tenant=body["setup"] if body["cached"] else fresh,
            bundle_digest=bundle.digest,
            messages=body["messages"],
        )
        if text := body["text"]:
            asked.MergeFrom(
                ReviewRequest(segments=[{"parts": [{"text": text}]}], first_checkpoint=1)
            )
        (review,) = (await models.review(asked)).reviews
        check = rules.response if text else rules.request
        return web.json_response(any(review.scores[p] >= rule.block for p, rule in check.items()))

    def apart(exchange: Exchange) -> AsyncGenerator[Frame]:
        """The setups get the same prompts, and none may find another's in the engine's cache."""
        exchange.tenant = exchange.request_id
        return models.generation(exchange)

    async with AsyncExitStack() as stack:
        models = await stack.enter_async_context(
            load_models(Settings(), bundle, "float32", live=False)
        )
        keep_long_steps()
        bare = await stack.enter_async_context(
            serving(replace(models, generation=apart), state_dir, mode="off")
        )
        (app := web.Application()).router.add_post("/", classify)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        settle()
        print("Ports:", bare.http.base_url.port, runner.addresses[0][1], file=sys.stderr)
        await stop_signal().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
