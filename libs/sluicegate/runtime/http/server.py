"""The HTTP server."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI

from sluicegate.errors import SluicegateError
from sluicegate.runtime.settings import Settings

_log = logging.getLogger(__name__)


def bind(host: str, port: int, client_timeout: float, setting: str = "--port") -> socket.socket:
    """Takes the port without listening yet, so that a busy one is found before models load."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Closing waits for unsent bytes, so only the kernel can drop a client that never reads.
        milliseconds = int(client_timeout * 1000)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SluicegateError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another {setting}."
        ) from error
    return listener


class Server(uvicorn.Server):
    """Its owner handles signals, since there are decisions to record after the last response."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            # Otherwise X-Forwarded-For would let any caller pose as a trusted proxy.
            proxy_headers=False,
            timeout_graceful_shutdown=settings.drain_timeout,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def listening(
    app: FastAPI, listener: socket.socket, settings: Settings, announcement: str
) -> AsyncIterator[None]:
    """Leaving the block drains the server."""
    server = Server(app, settings)
    listener.listen()
    task = asyncio.create_task(server.serve([listener]))
    _log.info(announcement, *listener.getsockname()[:2])
    try:
        yield
    finally:
        server.should_exit = True
        await task
