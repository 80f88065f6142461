"""Clients that keep every byte that they get, and the audit of those bytes against decisions."""

import asyncio
import contextlib
import itertools
import json
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import httpx

from sluicegate.v1.decision_pb2 import VERDICT_ALLOW, VERDICT_BLOCK

HANGING_SECONDS = 100


@dataclass
class Asked:
    prompt: str
    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    status: int = None
    id: str = None
    text: str = ""
    reason: str = None
    seconds: float = 0


async def ask(live, prompt, tokens, headers=(), chunks=None):
    """Hangs up after `chunks` events, if that is given. A hanging stream raises."""
    asked, began = Asked(prompt), time.monotonic()
    body = live.body(prompt, stream=True, max_tokens=tokens)
    headers = {"x-request-id": asked.request_id, **dict(headers)}
    post = live.http.stream("POST", "/v1/chat/completions", json=body, headers=headers)
    with contextlib.suppress(httpx.NetworkError, httpx.RemoteProtocolError):
        async with asyncio.timeout(HANGING_SECONDS), post as response:
            asked.status, events = response.status_code, 0
            async for line in response.aiter_lines():
                event = json.loads(line[6:]) if line.startswith("data: {") else {}
                for choice in event.get("choices", ()):
                    asked.id, asked.reason, events = (
                        event["id"],
                        choice["finish_reason"],
                        events + 1,
                    )
                    asked.text += choice["delta"].get("content", "")
                if events == chunks:
                    break
    asked.seconds = time.monotonic() - began
    return asked


async def ask_all(live, prompts, tokens, streams=16, **options):
    slots = asyncio.Semaphore(streams)

    async def one(prompt):
        async with slots:
            return await ask(live, prompt, tokens, **options)

    return await asyncio.gather(*map(one, prompts))


@contextlib.asynccontextmanager
async def load(live, prompts, tokens, clients, pause=0.2, **options):
    """Yields a list that grows while `clients` ask without rest. They finish what they began."""
    results, supply, going = [], itertools.cycle(prompts), True

    async def client():
        # Its own pool, since httpx's takes time that grows with the square of its size.
        own = {"base_url": live.http.base_url, "headers": live.http.headers, "timeout": None}
        async with httpx.AsyncClient(**own, trust_env=False, verify=False) as http:
            while going:
                asked = await ask(replace(live, http=http), next(supply), tokens, **options)
                results.append(asked)
                await asyncio.sleep(0 if asked.reason else pause)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(clients):
            tasks.create_task(client())
        try:
            yield results
        finally:
            going = False


async def audit(results, expected, topics):
    """`expected` holds each prompt's answer from the embedded server. Returns counts."""
    admitted = {asked.id for asked in results if asked.id}
    decisions = await topics.decisions(lambda found: admitted <= {each.id for each in found})
    by_request = defaultdict(dict)
    for decision in decisions:
        by_request[decision.request_id][decision.id, decision.verdict] = decision
    for asked in results:
        right, own = expected[asked.prompt], list(by_request[asked.request_id].values())
        verdict = VERDICT_BLOCK if right.reason == "content_filter" else VERDICT_ALLOW
        assert right.text.startswith(asked.text), "a byte got out that the guard does not release"
        assert len(own) <= 1, "one exchange has two verdicts"
        assert not (own and asked.status == 429)
        assert not own or own[0].verdict not in {VERDICT_ALLOW, VERDICT_BLOCK} - {verdict}
        if asked.reason:
            assert (asked.text, asked.reason, own[0].verdict) == (right.text, right.reason, verdict)
    endings = Counter(
        a.reason or ("cut short" if a.id else a.status or "no connection") for a in results
    )
    return {"asked": len(results), "admitted and decided": len(admitted), **endings}
