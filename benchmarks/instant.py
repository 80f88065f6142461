"""The generation service on an engine that takes no time, and a relay that only passes bytes on.

python -m benchmarks.instant generation
python -m benchmarks.instant relay LISTEN TARGET
"""

import asyncio
import itertools
import sys
from functools import partial
from types import SimpleNamespace

import grpc

from benchmarks.prompts import exchanges
from sluicegate.bundle.hub import fetch_model
from sluicegate.models.engine import Job, Progress
from sluicegate.models.generator import Generator
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.lifecycle import stop_signal
from sluicegate.runtime.rpc import methods
from sluicegate.runtime.rpc.server import Server
from sluicegate.runtime.settings import Settings
from sluicegate_cli.parts import Parts
from sluicegate_generation.pacing import Pacer
from sluicegate_generation.stage import Generation

SERVICE, METHOD = methods.GENERATE.service_name, methods.GENERATE.name


class Instant:
    """Each step gives every job a token of ordinary text, and a score that escalates nothing."""

    def __init__(self, tokens: list[int]) -> None:
        self._tokens, self._scores = tokens, [[-8.0, -8.0]]
        self._jobs: dict[Job, None] = {}

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job) -> None:
        if not job.done:
            self._jobs[job] = None

    def remove(self, job: Job) -> None:
        self._jobs.pop(job, None)

    def step(self) -> list[tuple[Job, Progress]]:
        return [(job, self._advance(job)) for job in list(self._jobs)]

    def _advance(self, job: Job) -> Progress:
        job.unreported += 1
        job.done = job.unreported == job.limit
        if job.done:
            self.remove(job)
        sampled = job.unreported >= len(job.sequence.tokens) and not job.done
        token = self._tokens[job.unreported % len(self._tokens)] if sampled else None
        return Progress(self._scores, token, job.done, stopped=False)


async def generation() -> None:
    async with Parts("generation", Settings()) as parts:
        bundle, server = parts.base, Server(methods.GENERATE, parts.settings)
        vocabulary = Vocabulary(fetch_model(bundle.manifest.generator, None, weights=False))
        texts = (vocabulary.encode_text(f" {e['messages'][-1]['content']}") for e in exchanges(50))
        engine = Instant(list(itertools.chain(*texts)))
        model = SimpleNamespace(vocabulary=vocabulary)
        generator = Generator(model, partial(parts.worker().run, engine), 8192, None, None, engine)
        server.streams(Generation(generator, object(), bundle.policies, bundle.digest, Pacer()))
        await parts.serve(server)


async def relay(listen: str, target: str) -> None:
    call = grpc.aio.insecure_channel(target).unary_stream(f"/{SERVICE}/{METHOD}")

    async def forward(request: bytes, context: grpc.aio.ServicerContext) -> None:
        async for frame in call(request):
            await context.write(frame)

    handlers = {METHOD: grpc.unary_stream_rpc_method_handler(forward)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, handlers)])
    server.add_insecure_port(listen)
    await server.start()
    print("Ready.", file=sys.stderr)
    await stop_signal().wait()


if __name__ == "__main__":
    asyncio.run({"generation": generation, "relay": relay}[sys.argv[1]](*sys.argv[2:]))
