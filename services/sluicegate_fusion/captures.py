"""Handing the text of blocked and audited exchanges to the console, for tenants that ask for it."""

import asyncio
import logging

from sluicegate.errors import SluicegateError
from sluicegate.models.transcript import conversation
from sluicegate.runtime import metrics
from sluicegate.runtime.config import Config
from sluicegate.runtime.stages import CaptureStage
from sluicegate.v1.capture_pb2 import Capture
from sluicegate.v1.decision_pb2 import (
    SOURCE_AUDIT,
    SOURCE_TRIAL,
    VERDICT_ALLOW,
    VERDICT_BLOCK,
    Decision,
)
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion.answer import Answer

_log = logging.getLogger(__name__)

_MOST_PENDING = 1000
_WAITS = (0, 1, 4, 15, 40)
_CLOSE_SECONDS = 2


class Captures:
    """No answer waits for it. A console that is away for over a minute loses captures."""

    def __init__(self, config: Config, console: CaptureStage | None) -> None:
        self._config = config
        self._console = console
        self._pending: set[asyncio.Task[None]] = set()

    def offer(self, exchange: Exchange, answer: Answer, decision: Decision) -> None:
        blocked = decision.verdict == VERDICT_BLOCK and decision.source != SOURCE_TRIAL
        audited = decision.verdict == VERDICT_ALLOW and decision.source == SOURCE_AUDIT
        if not (self._console and (blocked or audited)):
            return
        if not self._config.tenant(decision.tenant).capture:
            return
        if len(self._pending) >= _MOST_PENDING:
            metrics.CAPTURES_DROPPED.inc()
            return
        capture = Capture(decision=decision, messages=conversation(exchange), answer=answer.whole)
        task = asyncio.create_task(_send(self._console, capture))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)

    async def close(self) -> None:
        if self._pending:
            for task in (await asyncio.wait(self._pending, timeout=_CLOSE_SECONDS))[1]:
                task.cancel()
                metrics.CAPTURES_DROPPED.inc()


async def _send(console: CaptureStage, capture: Capture) -> None:
    for wait in _WAITS:
        await asyncio.sleep(wait)
        try:
            await console(capture)
            return
        except SluicegateError as error:
            cause = str(error)
    _log.warning("The capture of %s is lost: %s", capture.decision.id, cause)
    metrics.CAPTURES_DROPPED.inc()
