"""Judging exchanges by one policy, with no client and no outbox."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from sluicegate.errors import RefusedError
from sluicegate.v1.decision_pb2 import Decision
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion import decisions
from sluicegate_fusion.hearing import Hearing, Stages
from sluicegate_fusion.policy import GuardPolicy

_SHORT_BYTES = 4096
"""Measuring this much takes about a millisecond, which is not worth a trip to another thread."""


@dataclass(frozen=True)
class Judge:
    policy: GuardPolicy
    stages: Stages
    room: Callable[[Exchange], int] | None
    """Measures an exchange against the classifier's context, where there is a classifier."""
    trial: "Judge | None" = None
    """Gives a second verdict on each answer, which is only recorded."""

    async def prepare(self, exchange: Exchange) -> None:
        """Pins the exchange to the policy, or refuses what the policy could not judge."""
        policy = self.policy
        if exchange.sampling.logprobs and policy.mode == "enforce":
            raise RefusedError(
                "top_logprobs would send tokens that nobody has judged. Leave it out.",
                "unsupported_parameter",
                "top_logprobs",
            )
        exchange.bundle_digest, exchange.shadow = policy.bundle_digest, policy.mode == "shadow"
        exchange.strategy = "off" if policy.mode == "off" else policy.rules.strategy
        if self.room and exchange.ByteSize() <= _SHORT_BYTES:
            exchange.answer_room = self.room(exchange)
        elif self.room:
            exchange.answer_room = await asyncio.to_thread(self.room, exchange)

    async def __call__(self, exchange: Exchange) -> Decision:
        try:
            return decisions.conclusion(exchange, self.policy, await self.hear(exchange))
        except RefusedError as error:
            return decisions.failure(exchange, self.policy, str(error))

    async def hear(self, exchange: Exchange) -> Hearing:
        """Raises `RefusedError` for an exchange that either model turns away."""
        await self.prepare(exchange)
        hearing = Hearing(exchange, self.policy, self.stages, lambda _: None)
        await hearing.run()
        if hearing.refusal:
            raise hearing.refusal
        return hearing


Judges = Callable[[Exchange], Judge]
"""The judge of an exchange, by its tenant."""
