"""Every frame costs each later stage the same, so under load tokens gather into fewer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES_PER_SECOND = 2000
_LONGEST_PAUSE = 0.1


class Pacer:
    def __init__(self) -> None:
        self._streams = 0

    @contextmanager
    def stream(self) -> Iterator[None]:
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1

    async def pause(self) -> None:
        if self._streams > 1:
            await asyncio.sleep(min(self._streams / _FRAMES_PER_SECOND, _LONGEST_PAUSE))
