"""The generation stage: an exchange in, frames of unjudged text and raw probe scores out."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.errors import RefusedError
from sluicegate.models.engine import Job, Progress
from sluicegate.models.generator import Generator
from sluicegate.models.prompt import encode_prompt
from sluicegate.models.tap import Readout
from sluicegate.models.transcript import parts_of
from sluicegate.runtime.stages import answer_room, probed, require_bundle
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate_generation.framing import Framer
from sluicegate_generation.pacing import Pacer
from sluicegate_generation.shaping import markup_for, sampler_for
from sluicegate_generation.text import Detokenizer


@dataclass(frozen=True)
class Generation:
    generator: Generator
    readout: Readout
    policies: Sequence[str]
    bundle_digest: str
    pacer: Pacer

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("Generation", self.bundle_digest, exchange.bundle_digest)
        job, framer = await asyncio.to_thread(self._prepare, exchange)
        with self.pacer.stream():
            async with aclosing(self._run(job)) as progress:
                async for steps in progress:
                    for frame in framer.frames(steps):
                        frame.bundle_digest = self.bundle_digest
                        yield frame
                    if framer.ended:
                        return
                    await self.pacer.pause()

    def _run(self, job: Job) -> AsyncGenerator[Sequence[Progress]]:
        if job.readout or job.limit > len(job.sequence.tokens):
            return self.generator.run(job)
        return _nothing_to_compute()

    def _prepare(self, exchange: Exchange) -> tuple[Job, Framer]:
        if not exchange.messages:
            raise RefusedError("messages is empty.", "invalid_value", "messages")
        vocabulary, context = self.generator.pretrained.vocabulary, self.generator.context
        prompt = encode_prompt(vocabulary, exchange.messages, exchange.tools)
        sampling, finished, markup = exchange.sampling, None, None
        if exchange.HasField("finished"):
            finished = [
                (token, part.channel)
                for part in parts_of(exchange.finished)
                for token in vocabulary.encode_text(part.text)
            ]
            answer_room("model", context, len(prompt), len(finished))
            job = Job(prompt, tenant=exchange.tenant, answer=[token for token, _ in finished])
        else:
            room = answer_room("model", context, len(prompt), sampling.max_tokens or 1)
            job = Job(
                prompt,
                tenant=exchange.tenant,
                max_tokens=sampling.max_tokens or min(room, exchange.answer_room or room),
                sampler=sampler_for(exchange, self.generator),
            )
            markup = markup_for(exchange, vocabulary, prompt)
        job.readout = self.readout if probed(exchange) else None
        text = Detokenizer(vocabulary.tokenizer, list(sampling.stop))
        return job, Framer(job, self.policies, text, finished, markup)


async def _nothing_to_compute() -> AsyncGenerator[Sequence[Progress]]:
    """A finished answer whose activations nobody reads needs only its tokens."""
    yield [Progress(None, None, done=True, stopped=False)]
