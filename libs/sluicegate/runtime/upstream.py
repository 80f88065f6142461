"""Calling an OpenAI-compatible server. Nothing that it says in an error is ever passed on."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from itertools import takewhile

import aiohttp
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, ValidationError

from sluicegate.errors import OverloadedError, RefusedError, SluicegateError, StageError
from sluicegate.runtime import tracing
from sluicegate.runtime.settings import Settings

_EVENT_BYTES = 2**20
_CONNECT_SECONDS = 10
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_TOO_LONG = re.compile(rb"context.(length|size|window)", re.IGNORECASE)


class _Card(BaseModel):
    id: str


class _Listing(BaseModel):
    data: list[_Card]


class Upstream:
    def __init__(self, settings: Settings) -> None:
        assert settings.upstream is not None
        root = settings.upstream.path in (None, "/")
        self._base = str(settings.upstream).rstrip("/") + ("/v1" if root else "")
        key = settings.upstream_key
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # A cookie would carry one tenant's state into another's request.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"authorization": f"Bearer {key.get_secret_value()}"} if key else None,
            timeout=aiohttp.ClientTimeout(
                connect=_CONNECT_SECONDS, sock_read=settings.stage_timeout
            ),
            trust_env=True,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def models(self) -> list[str]:
        async with self._call("GET", "models", None) as response:
            return [card.id for card in _Listing.model_validate_json(await response.read()).data]

    async def events(self, body: Mapping[str, object]) -> AsyncGenerator[list[bytes]]:
        """The data of a chat completion's server-sent events as they arrive, up to `[DONE]`."""
        async with self._call("POST", "chat/completions", body) as response:
            if response.content_type != "text/event-stream":
                raise StageError("The upstream did not stream its answer.")
            rest = bytearray()
            async for piece in response.content.iter_any():
                rest += piece
                if _BLANK_LINE.search(rest, max(0, len(rest) - len(piece) - 3)):
                    *events, rest[:] = _BLANK_LINE.split(rest)
                    found = [data for event in events if (data := _data_of(event))]
                    if whole := list(takewhile(b"[DONE]".__ne__, found)):
                        yield whole
                    if len(whole) < len(found):
                        return
                if len(rest) > _EVENT_BYTES:
                    raise StageError(f"The upstream sent an event over {_EVENT_BYTES} bytes.")

    @asynccontextmanager
    async def _call(
        self, method: str, path: str, body: Mapping[str, object] | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(
                method,
                f"{self._base}/{path}",
                json=body,
                headers=tracing.headers(),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise _error_of(response.status, await response.content.read(4096))
                yield response
        except (aiohttp.ClientError, HttpProcessingError, TimeoutError, ValidationError) as error:
            raise StageError(f"The upstream failed with {type(error).__name__}.") from None


def _data_of(event: bytes) -> bytes:
    return b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()


def _error_of(status: int, body: bytes) -> SluicegateError:
    if status == 429:
        return OverloadedError("The upstream has no room. Try again shortly.")
    if status == 404:
        cause = "The upstream has no such model, or no chat API at its URL."
        return RefusedError(cause, "model_not_found", "model")
    if status in (400, 413, 422) and _TOO_LONG.search(body):
        cause = "The exchange does not fit the upstream's context."
        return RefusedError(cause, "context_length_exceeded", "messages")
    if status in (400, 413, 422):
        return RefusedError(f"The upstream refused the request with {status}.", "upstream_refused")
    hint = " Check SLUICEGATE_UPSTREAM_KEY." if status in (401, 403) else ""
    return StageError(f"The upstream answered {status}.{hint}")
