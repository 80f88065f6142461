"""What a service is built from. It is ready when every part that it depends on is."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing
from typing import TYPE_CHECKING

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.choices import Service
from sluicegate.runtime import monitor
from sluicegate.runtime.lifecycle import Ready, background, settle, stop_signal
from sluicegate.runtime.plan import Report
from sluicegate.runtime.rpc import client, methods
from sluicegate.runtime.rpc.methods import Request, Response
from sluicegate.runtime.rpc.replicas import Replicas
from sluicegate.runtime.rpc.server import Server
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.shelf import Item, Shelf
from sluicegate.runtime.triton import models
from sluicegate.runtime.worker import Worker

if TYPE_CHECKING:
    from sluicegate.runtime.kafka.topics import Topic
    from sluicegate.runtime.lane import Fail, Work
    from sluicegate.runtime.triton.client import TritonModel

_BEAT_SECONDS = 0.2
_STALLS_TO_DEATH = 10
"""A step that takes this many times the stall timeout will never end, and needs a restart."""


def _always() -> bool:
    return True


class Parts(AsyncExitStack):
    def __init__(self, name: Service, settings: Settings) -> None:
        super().__init__()
        self._name = name
        self.settings = settings
        self.base = open_bundle(settings.bundle)
        self.dtype = self.base.calibration(settings.strategy).dtype
        self.needs: list[Ready] = []
        self.report: Callable[[], Report] = Report
        self._worker: Worker | None = None

    async def ready(self) -> bool:
        for need in self.needs:
            if not await need():
                return False
        return True

    async def shelf(self, load: Callable[[Bundle], Awaitable[Item]]) -> Shelf[Item]:
        shelf = Shelf(self._name, self.settings, self.base, load)
        await self.enter_async_context(shelf.following())
        self.needs.append(shelf.ready)
        self.report = shelf.report
        return shelf

    async def replicas(self, service: Service, needed: Callable[[], bool] = _always) -> Replicas:
        replicas = await self.enter_async_context(Replicas(service, self.settings).watching())
        self._need(replicas.serving, needed)
        return replicas

    async def upstream(
        self, method: methods.Method[Request, Response]
    ) -> client.Stream[Request, Response]:
        replicas = await self.replicas(method.service)
        return client.Stream(method, replicas, self.settings.answer_timeout)

    async def on_triton(
        self, model: models.Model[Request, Response], needed: Callable[[], bool] = _always
    ) -> "TritonModel[Request, Response]":
        from sluicegate.runtime.triton.client import TritonModel

        remote = await self.enter_async_context(aclosing(TritonModel(model, self.settings)))
        self._need(remote.ready, needed)
        return remote

    async def confirm(self, triton: "TritonModel[Request, Response]", request: Request) -> None:
        """Triton follows the plan by itself. This raises until it serves the request's bundle."""
        if self.settings.plan and self._name == "generation":
            async for _ in triton.stream(request):
                pass
        elif self.settings.plan:
            await triton.call(request)

    def worker(self) -> Worker:
        self._worker = worker = Worker()
        self.push_async_callback(worker.close)

        async def stepping() -> bool:
            return not worker.stalled(self.settings.stall_timeout)

        self.needs.append(stepping)
        return worker

    async def lane(
        self, source: "Topic", target: "Topic", work: "Work", fail: "Fail | None" = None
    ) -> None:
        if self.settings.lane:
            from sluicegate.runtime.kafka.sender import Sender
            from sluicegate.runtime.lane import Step

            sender = await self.enter_async_context(aclosing(Sender(self.settings)))
            step = Step(self.settings, sender, source, target, work, fail)
            await self.enter_async_context(background(step.run()))

    async def serve(self, server: Server[Request, Response]) -> None:
        settle()
        stop = stop_signal()
        async with self.monitored(), server.serving(self.ready):
            await stop.wait()

    def monitored(self) -> AbstractAsyncContextManager[None]:
        async def keep_beating() -> None:
            patience = _STALLS_TO_DEATH * self.settings.stall_timeout
            while self.settings.metrics_port:
                if not (self._worker and self._worker.stalled(patience)):
                    monitor.beat(ready=await self.ready(), report=self.report())
                await asyncio.sleep(_BEAT_SECONDS)

        return background(keep_beating())

    def _need(self, ready: Ready, needed: Callable[[], bool]) -> None:
        async def met() -> bool:
            return not needed() or await ready()

        self.needs.append(met)
