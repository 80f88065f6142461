import asyncio
import contextlib
import json
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support.live import serving


@dataclass
class Scripted:
    """For faults. A step is bytes to send, an object to send as an event, or seconds to wait."""

    url: str = ""
    status: int = 200
    steps: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    open: int = 0

    async def answer(self, request):
        self.asked.append((request.headers, await request.json()))
        headers = {"content-type": "text/event-stream", "location": "/elsewhere"}
        await (response := web.StreamResponse(status=self.status, headers=headers)).prepare(request)
        self.open += 1
        try:
            for step in self.steps:
                if isinstance(step, float):
                    await asyncio.sleep(step)
                else:
                    event = (
                        step
                        if isinstance(step, bytes)
                        else f"data: {json.dumps(step)}\n\n".encode()
                    )
                    await response.write(event)
        finally:
            self.open -= 1
        return response


@pytest.fixture(scope="package")
async def scripted():
    app, script = web.Application(), Scripted()
    app.router.add_post("/v1/chat/completions", script.answer)
    await (runner := web.AppRunner(app, handler_cancellation=True)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    script.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield script
    await runner.cleanup()


@contextlib.asynccontextmanager
async def guarding(url, **settings):
    """Yields a function that starts a server on the demo bundle in front of `url`."""
    own = Settings(upstream=url, **settings)
    async with load_models(own, open_bundle("demo"), "float32", live=True) as models:

        def start(folder, change=lambda same: same, **more):
            return serving(change(models), folder, upstream=url, **settings | more)

        start.models = models
        yield start
