"""Whether fusion's stages work.

An unready server gets no traffic, so traffic cannot show that a stage has recovered. A stage that
last failed is therefore tried again here, on a tiny exchange.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sluicegate.errors import RefusedError
from sluicegate.runtime import tracing
from sluicegate.runtime.known_answer import greeting
from sluicegate_fusion.judge import Judge

_TRIAL_SECONDS = 5


class Readiness:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._trying = asyncio.Lock()

    async def __call__(self) -> bool:
        if self._failing and not self._trying.locked():
            async with self._trying:
                await self._try_stages()
        return not self._failing

    @property
    def _failing(self) -> bool:
        stages = self._judge.stages
        # In shadow, a failed review ends no answer, so it must not take the server out of service.
        reviewed = self._judge.policy.mode == "enforce"
        return stages.probe_watch.failing or (reviewed and stages.review_watch.failing)

    async def _try_stages(self) -> None:
        trial = replace(self._judge, policy=self._judge.policy.escalating_all())
        with suppress(TimeoutError, RefusedError), tracing.unsampled():
            async with asyncio.timeout(_TRIAL_SECONDS):
                await trial.hear(greeting(trial.policy.bundle_digest))
