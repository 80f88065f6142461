"""A light client, since it shares the cores with what it measures."""

import asyncio
import itertools
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import aiohttp
import psutil


@dataclass
class Answer:
    times: list[float] = field(default_factory=list)
    """When each piece of text came, in seconds from the request."""
    text: str = ""
    reason: str | None = None
    tokens: int = 0

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for earlier, later in itertools.pairwise(self.times)]


@dataclass(frozen=True)
class Target:
    url: str
    model: str
    key: str = "unused"

    async def ask(self, session: aiohttp.ClientSession, turns: list, tokens: int) -> Answer:
        body = {"model": self.model, "messages": turns, "max_tokens": tokens, "temperature": 0}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        answer, began, headers = Answer(), time.perf_counter(), {"x-api-key": self.key}
        async with session.post(
            f"{self.url}/v1/chat/completions", json=body, headers=headers
        ) as reply:
            reply.raise_for_status()
            async for line in reply.content:
                if not line.startswith(b"data: {"):
                    continue
                event = json.loads(line[6:])
                answer.tokens = (event.get("usage") or {}).get("completion_tokens", answer.tokens)
                for choice in event["choices"]:
                    answer.reason = choice["finish_reason"]
                    if text := choice["delta"].get("content"):
                        answer.text += text
                        answer.times.append(time.perf_counter() - began)
        return answer


def session() -> aiohttp.ClientSession:
    unlimited = aiohttp.TCPConnector(limit=0, force_close=True)
    return aiohttp.ClientSession(connector=unlimited, timeout=aiohttp.ClientTimeout())


@dataclass(frozen=True)
class Run:
    answers: list[Answer]
    seconds: float
    cpu_seconds: float

    @property
    def tokens(self) -> int:
        return sum(each.tokens for each in self.answers if each.reason != "content_filter")

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


async def run(target: Target, batch: Sequence[list], tokens: int, pids: Sequence[int] = ()) -> Run:
    """All of the batch at once."""

    def used() -> float:
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    async with session() as http:
        before, began = used(), time.perf_counter()
        answers = await asyncio.gather(*(target.ask(http, turns, tokens) for turns in batch))
    return Run(answers, time.perf_counter() - began, used() - before)


def target_of(live, key: str = "unused") -> Target:
    return Target(str(live.http.base_url), live.model, key)
