"""A request's `n` answers: an exchange for each, judged on its own, in one stream of releases."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from sluicegate.errors import StageError
from sluicegate.runtime.stages import ReleaseStage
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Release


def several(fusion: ReleaseStage, count: int) -> ReleaseStage:
    """The stream opens once all have, and a failure of one ends them all."""

    async def merged(exchange: Exchange) -> AsyncGenerator[Release]:
        queue: asyncio.Queue[Release | Exception] = asyncio.Queue(count)
        opened = asyncio.Barrier(count)

        async def follow(choice: int) -> None:
            try:
                async with aclosing(fusion(_choice_of(exchange, choice))) as releases:
                    async for release in releases:
                        release.choice = choice
                        if not release.HasField("opened") or await opened.wait() == 0:
                            await queue.put(release)
                        if release.HasField("finish"):
                            return
                raise StageError("Fusion stopped without its finish.")
            except Exception as error:
                await queue.put(error)

        tasks, unfinished = [asyncio.create_task(follow(n)) for n in range(count)], count
        early: list[Release] | None = []
        try:
            while unfinished:
                if isinstance(release := await queue.get(), Exception):
                    raise release
                unfinished -= release.HasField("finish")
                if early is None:
                    yield release
                elif release.HasField("opened"):
                    for each in (release, *early):
                        yield each
                    early = None
                else:
                    early.append(release)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    return fusion if count == 1 else merged


def _choice_of(exchange: Exchange, choice: int) -> Exchange:
    own = Exchange()
    own.CopyFrom(exchange)
    own.choice = choice
    if own.sampling.HasField("seed"):
        own.sampling.seed ^= choice
    return own
