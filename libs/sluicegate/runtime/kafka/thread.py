"""A thread for one Kafka client, whose calls block and are not safe from two threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sluicegate.runtime.kafka.connection import reaching
from sluicegate.runtime.kafka.settings import KafkaSettings

Result = TypeVar("Result")


class ClientThread:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._executor = ThreadPoolExecutor(1, "sluicegate-kafka")

    async def call(self, work: Callable[[], Result]) -> Result:
        with reaching(self._settings):
            return await asyncio.get_running_loop().run_in_executor(self._executor, work)
