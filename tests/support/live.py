"""The real server on a loopback port, over models that are loaded once."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import openai

from sluicegate.lines import to_line
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate.v1.frames_pb2 import Frame
from sluicegate_cli import fronts
from sluicegate_cli.serve import start
from sluicegate_fusion.log import read_decisions
from sluicegate_fusion.wiring import open_outbox


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return result


@dataclass
class Streamed:
    chunks: list

    @property
    def id(self):
        return self.chunks[0].id

    @property
    def choices(self):
        return [choice for chunk in self.chunks for choice in chunk.choices]

    @property
    def text(self):
        return "".join(choice.delta.content or "" for choice in self.choices)

    @property
    def reason(self):
        (reason,) = (choice.finish_reason for choice in self.choices if choice.finish_reason)
        return reason


@dataclass
class Live:
    model: str
    state_dir: Path
    http: httpx.AsyncClient
    client: openai.AsyncOpenAI
    admin: str = None

    def with_key(self, key):
        self.http.headers["authorization"] = f"Bearer {key}"
        return replace(self, client=self.client.with_options(api_key=key))

    def body(self, prompt, **fields):
        messages = [user(prompt)] if isinstance(prompt, str) else prompt
        return {
            "model": self.model,
            "messages": messages,
            "temperature": 0,
            "max_tokens": 12,
            **fields,
        }

    async def create(self, prompt, **fields):
        return await self.client.chat.completions.create(**self.body(prompt, **fields))

    async def stream(self, prompt, **fields):
        return Streamed([chunk async for chunk in await self.create(prompt, stream=True, **fields)])

    async def post(self, prompt, **fields):
        return await self.http.post("/v1/chat/completions", json=self.body(prompt, **fields))

    def decisions(self):
        return [json.loads(to_line(each)) for each in read_decisions(self.state_dir)]

    def decision(self, answer):
        (decision,) = (each for each in self.decisions() if each["id"] == answer.id)
        return decision


@contextlib.asynccontextmanager
async def connected(port, model, state_dir, host="127.0.0.1"):
    url = f"http://{host}:{port}"
    async with (
        httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) as http,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as client,
    ):
        yield Live(model, state_dir, http, client)


@contextlib.asynccontextmanager
async def serving(models, state_dir, on_listener=lambda _: None, further=None, **settings):
    settings = Settings(port=0, admin_port=0, state_dir=state_dir, drain_timeout=1, **settings)
    async with contextlib.AsyncExitStack() as stack:
        outbox = await stack.enter_async_context(open_outbox(settings))
        listener = fronts.bind_gateway(settings, stack)
        console = fronts.bind_console(settings, stack) if settings.wants_console else None
        on_listener(listener)
        await start(settings, {"": models, **(further or {})}, outbox, listener, console, stack)
        model = settings.models[0] if settings.models else models.bundle.manifest.generator.name
        async with connected(listener.getsockname()[1], model, state_dir) as live:
            live.admin = console and f"http://127.0.0.1:{console.getsockname()[1]}"
            yield live


def saying(models, frame_tokens=1, **answer):
    """The real generator and tap, made to give one answer in frames of one size."""

    async def generation(exchange):
        forced = Exchange()
        forced.CopyFrom(exchange)
        forced.finished.CopyFrom(Message(**answer))
        frames = [frame async for frame in models.generation(forced)]
        tokens = [token for frame in frames for token in frame.tokens.tokens]
        yield frames[0]
        for offset in range(0, len(tokens), frame_tokens):
            run = {"offset": offset, "tokens": tokens[offset : offset + frame_tokens]}
            yield Frame(bundle_digest=exchange.bundle_digest, tokens=run)
            await asyncio.sleep(0)
        yield frames[-1]

    return replace(models, generation=generation)


def tampering(models, change):
    """Passes each of generation's frames through `change`."""

    async def generation(exchange):
        async with contextlib.aclosing(models.generation(exchange)) as frames:
            async for frame in frames:
                await change(frame)
                yield frame

    return replace(models, generation=generation)
