"""The real server on a loopback port, over models that are loaded once."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import openai
import yaml

from sluicegate.lines import to_line
from sluicegate.runtime.config import hash_key
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate.v1.frames_pb2 import Frame, Markup
from sluicegate_cli import fronts
from sluicegate_cli.serve import start
from sluicegate_fusion.log import read_decisions
from sluicegate_fusion.wiring import open_outbox


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool(name, description="", **properties):
    form = {"type": "object", "properties": properties, "required": list(properties)}
    form["additionalProperties"] = False
    own = {"name": name, "description": description, "parameters": form}
    return {"type": "function", "function": own}


def config_file(folder, **content):
    """Keys are given as they are, and written as their hashes."""

    def hashed(section):
        own = {name: list(map(hash_key, section[name])) for name in section if "keys" in name}
        return section | own

    tenants = {name: hashed(each) for name, each in content.get("tenants", {}).items()}
    (path := folder / "config.yaml").write_text(yaml.dump(hashed(content) | {"tenants": tenants}))
    return path


async def eventually(condition):
    """The condition may be a coroutine function."""
    async with asyncio.timeout(60):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.02)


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
    def reasoning(self):
        return "".join(getattr(each.delta, "reasoning_content", "") for each in self.choices)

    @property
    def calls(self):
        calls = [call for choice in self.choices for call in choice.delta.tool_calls or ()]
        return [(call.function.name, json.loads(call.function.arguments)) for call in calls]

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
    key: str = None

    def with_key(self, key):
        return replace(self, key=key, client=self.client.with_options(api_key=key))

    async def send(self, path, body=None, method="POST", **query):
        """A path under /api goes to the console."""
        url = (self.admin if path.startswith("/api") else "") + path
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        return await self.http.request(method, url, json=body, params=query, headers=headers)

    async def get(self, path, **query):
        return await self.send(path, method="GET", **query)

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
        return await self.send("/v1/chat/completions", self.body(prompt, **fields))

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
async def serving(models, /, state_dir, on_listener=lambda _: None, further=None, **settings):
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


def saying(models, frame_tokens=1, markup=None, **answer):
    """The real generator and tap, made to give one answer in frames of one size."""

    async def generation(exchange):
        forced = Exchange()
        forced.CopyFrom(exchange)
        forced.finished.CopyFrom(Message(**answer))
        frames = [frame async for frame in models.generation(forced)]
        tokens = [token for frame in frames for token in frame.tokens.tokens]
        frames[0].start.markup.MergeFrom(Markup(**markup or {}))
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
