"""Working through a file with enough in flight to fill batches, in bounded memory."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from typing import TypeVar

from tqdm import tqdm

from sluicegate.errors import DataError

_IN_FLIGHT = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


async def in_order(
    work: Callable[[Item], Coroutine[None, None, Result]],
    items: Iterable[Item],
    label: str,
    total: int | None,
) -> AsyncGenerator[Result]:
    """If `items` fails part of the way, the results before that point still come out."""
    running: deque[asyncio.Task[Result]] = deque()
    unreadable = None
    try:
        with tqdm(desc=label, total=total, unit="exchange", mininterval=1) as bar:
            try:
                for item in items:
                    running.append(asyncio.create_task(work(item)))
                    running[-1].add_done_callback(lambda _: bar.update())
                    if len(running) == _IN_FLIGHT:
                        yield await running.popleft()
            except DataError as error:
                unreadable = error
            while running:
                yield await running.popleft()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if unreadable:
        raise unreadable
