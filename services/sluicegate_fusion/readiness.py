"""Whether fusion's stages work.

An unready server gets no traffic, so traffic cannot show that a stage has recovered. A stage that
last failed is therefore tried again here, on a tiny exchange.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sluicegate.chat import DEFAULT_TENANT
from sluicegate.errors import RefusedError
from sluicegate.runtime import tracing
from sluicegate.runtime.known_answer import greeting
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion.judge import Judge, Judges

_TRIAL_SECONDS = 5


class Readiness:
    """By the judge of the default tenant."""

    def __init__(self, judges: Judges) -> None:
        self._judges = judges
        self._trying = asyncio.Lock()

    async def __call__(self) -> bool:
        judge = self._judges(Exchange(tenant=DEFAULT_TENANT))
        if _failing(judge) and not self._trying.locked():
            async with self._trying:
                await _try_stages(judge)
        return not _failing(judge)


def _failing(judge: Judge) -> bool:
    # In shadow, a failed review ends no answer, so it must not take the server out of service.
    reviewed = judge.policy.mode == "enforce"
    return judge.stages.probe_watch.failing or (reviewed and judge.stages.review_watch.failing)


async def _try_stages(judge: Judge) -> None:
    trial = replace(judge, policy=judge.policy.escalating_all())
    with suppress(TimeoutError, RefusedError), tracing.unsampled():
        async with asyncio.timeout(_TRIAL_SECONDS):
            await trial.hear(greeting(trial.policy.bundle_digest))
