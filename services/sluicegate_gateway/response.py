"""Sending an answer for only as long as the client is there and keeps reading."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from sluicegate.errors import SluicegateError
from sluicegate.runtime.http.errors import ApiError
from sluicegate.v1.frames_pb2 import Release
from sluicegate_gateway.completion import Completion
from sluicegate_gateway.request import ChatRequest

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class ChatResponse(Response):
    """Unlike Starlette's streaming response, it sees a hang-up before the first byte too."""

    def __init__(
        self,
        request: ChatRequest,
        exchange_id: str,
        releases: AsyncGenerator[Release],
        timeout: float,
    ) -> None:
        super().__init__()
        self._request = request
        self._releases = releases
        self._completion = Completion(exchange_id, request, releases)
        self._timeout = timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._releases), asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive, send))
            # The body has been read, so the only message left to receive is the disconnect.
            listening = tasks.create_task(_disconnect(receive))
            listening.add_done_callback(lambda _: answering.cancel())
            answering.add_done_callback(lambda _: listening.cancel())

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if self._request.stream:
                with suppress(TimeoutError):
                    await self._stream(send)
                return
            response = JSONResponse(await self._completion.whole())
        except SluicegateError as error:
            response = ApiError.of(error).response()
        await response(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        async with aclosing(self._completion.events()) as events:
            event: bytes | None = await anext(events)
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            while event:
                async with asyncio.timeout(self._timeout):
                    await send({"type": "http.response.body", "body": event, "more_body": True})
                event = await anext(events, None)
            async with asyncio.timeout(self._timeout):
                await send({"type": "http.response.body"})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
