"""Calls to other stages: a deadline on each, and a note of which stages last failed."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from sluicegate.errors import OverloadedError, RefusedError, StageError
from sluicegate.runtime.failures import explain

Result = TypeVar("Result")


class Watch:
    def __init__(self, stage: str, timeout: float | None) -> None:
        self._stage = stage
        self._timeout = timeout
        self.failing = False
        """Any exchange's success clears it, so a stage that is only overloaded is not failing."""

    async def call(self, work: Awaitable[Result]) -> Result:
        try:
            async with asyncio.timeout(self._timeout):
                result = await work
        except (RefusedError, OverloadedError):
            raise
        except Exception as error:
            self.failing = True
            raise self._explain(error) from None
        self.failing = False
        return result

    def _explain(self, error: Exception) -> StageError:
        if isinstance(error, StageError):
            return error
        if isinstance(error, TimeoutError):
            return StageError(f"{self._stage} did not answer in time.")
        if isinstance(error, StopAsyncIteration):
            return StageError(f"{self._stage} stopped without its end frame.")
        return StageError(str(explain(self._stage, error)))
