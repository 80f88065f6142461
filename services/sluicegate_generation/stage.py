"""The generation stage: an exchange in, frames of unjudged text and raw probe scores out."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.models.engine import Engine, Job
from sluicegate.models.prompt import encode_prompt
from sluicegate.models.sampling import Sampler
from sluicegate.models.transcript import parts_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.stages import answer_room, require_bundle
from sluicegate.runtime.worker import Worker
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate_generation.framing import Framer
from sluicegate_generation.text import Detokenizer


@dataclass(frozen=True)
class Generation:
    worker: Worker
    engine: Engine
    vocabulary: Vocabulary
    context: int
    policies: Sequence[str]
    bundle_digest: str

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("Generation", self.bundle_digest, exchange.bundle_digest)
        job, framer = await asyncio.to_thread(self._prepare, exchange)
        async with aclosing(self.worker.run(self.engine, job)) as progress:
            async for steps in progress:
                for frame in framer.frames(steps):
                    frame.bundle_digest = self.bundle_digest
                    yield frame
                if framer.ended:
                    return

    def _prepare(self, exchange: Exchange) -> tuple[Job, Framer]:
        prompt, sampling = encode_prompt(self.vocabulary, exchange.messages), exchange.sampling
        finished = None
        if exchange.HasField("finished"):
            finished = [
                (token, part.channel)
                for part in parts_of(exchange.finished)
                for token in self.vocabulary.encode_text(part.text)
            ]
            answer_room("model", self.context, len(prompt), len(finished))
            job = Job(prompt, tenant=exchange.tenant, answer=[token for token, _ in finished])
        else:
            room = answer_room("model", self.context, len(prompt), sampling.max_tokens or 1)
            job = Job(
                prompt,
                tenant=exchange.tenant,
                max_tokens=sampling.max_tokens or min(room, exchange.answer_room or room),
                sampler=Sampler(
                    sampling.temperature,
                    sampling.top_p if sampling.HasField("top_p") else 1,
                    sampling.seed if sampling.HasField("seed") else None,
                ),
            )
        text = Detokenizer(self.vocabulary.tokenizer, list(sampling.stop))
        return job, Framer(job, self.policies, text, finished)
