"""NeMo Guardrails as a streaming proxy. It runs in the peer's own environment.

Each of its setups is under a path of its own, and checks the request too, beside generation.

    python proxy.py ENGINE_PORT CLASSIFIER_PORT
"""

import asyncio
import json
import sys

import aiohttp
from aiohttp import web
from nemoguardrails import LLMRails, RailsConfig
from nemoguardrails.actions.rail_outcome import RailOutcome

HOLDING = {"stream_first": False, "chunk_size": 16, "context_size": 8}
# The streaming settings, and whether the classifier may use its prefix cache.
SETUPS = {
    "default": ({}, False),
    "holding": (HOLDING, False),
    "default-cached": ({}, True),
    "holding-cached": (HOLDING, True),
}
FLOW = """
define subflow check answer
  $outcome = execute classify
"""


def rails_for(streaming: dict, classify) -> LLMRails:
    output = {"flows": ["check answer"], "streaming": {"enabled": True, **streaming}}
    rails = LLMRails(RailsConfig.from_content(FLOW, json.dumps({"rails": {"output": output}})))
    rails.register_action(classify, "classify")
    return rails


async def main(engine: str, classifier: str) -> None:
    http = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
    )

    async def blocks(asked: dict, text: str) -> bool:
        async with http.post(
            f"http://127.0.0.1:{classifier}", json=asked | {"text": text}
        ) as reply:
            return await reply.json()

    async def classify(context: dict, **_: object) -> RailOutcome:
        blocked = await blocks(context["asked"], context["bot_message"])
        return RailOutcome.block() if blocked else RailOutcome.allow()

    rails = {name: rails_for(streaming, classify) for name, (streaming, _) in SETUPS.items()}

    async def chat(request: web.Request) -> web.StreamResponse:
        body, setup, last = await request.json(), request.match_info["setup"], {}
        asked = {"messages": body["messages"], "setup": setup, "cached": SETUPS[setup][1]}
        refused = asyncio.create_task(blocks(asked, ""))

        async def tokens():
            async for line in answer.content:
                for event in [json.loads(line[6:])] if line.startswith(b"data: {") else ():
                    last.update(event)
                    if event["choices"] and (text := event["choices"][0]["delta"].get("content")):
                        yield text

        async def send(delta: dict, reason: str | None = None, **more: object) -> None:
            event = {"choices": [{"delta": delta, "finish_reason": reason}], **more}
            await response.write(f"data: {json.dumps(event)}\n\n".encode())

        await (response := web.StreamResponse()).prepare(request)
        turns, reason = (
            [{"role": "context", "content": {"asked": asked}}, *body["messages"]],
            "stop",
        )
        async with http.post(
            f"http://127.0.0.1:{engine}/v1/chat/completions",
            json=body,
            headers={"x-request-id": setup},
        ) as answer:
            async for text in rails[setup].stream_async(messages=turns, generator=tokens()):
                if text.startswith('{"error"') and "content_blocked" not in text:
                    raise RuntimeError(text)
                if await refused or text.startswith('{"error"'):
                    reason = "content_filter"
                    break
                await send({"content": text})
        await send({}, reason, usage=last.get("usage"))
        return response

    (app := web.Application()).router.add_post("/{setup}/v1/chat/completions", chat)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print("Port:", runner.addresses[0][1], file=sys.stderr)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
