"""Failing stages and clients. The tiny bundle escalates everything, so every stage is in use."""

import asyncio
import json
import logging
import math
import socket
from dataclasses import replace

import openai
import pytest

from sluicegate.errors import StageError
from sluicegate_cli.embedded import load_models
from tests.support.engines import busy, cramped, preemptions
from tests.support.live import eventually, saying, serving, tampering

pytestmark = pytest.mark.anyio

MARKER = "zebra-quartz"


class Fault:
    def __init__(self, kind):
        self.kind = kind

    async def strike(self, scores):
        if self.kind == "down":
            raise ConnectionError(MARKER)
        if self.kind == "hung":
            await asyncio.sleep(1.5)
        for each in scores if self.kind == "nan" else ():
            each["dogs"] = math.nan

    def in_probe(self, models):
        async def change(frame):
            if frame.HasField("tokens"):
                await self.strike([token.scores for token in frame.tokens.tokens])

        return tampering(models, change)

    def in_review(self, models):
        async def review(request):
            response = await models.review(request)
            await self.strike([each.scores for each in response.reviews])
            return response

        return replace(models, review=review)


@pytest.mark.parametrize("kind", ["down", "hung", "nan"])
@pytest.mark.parametrize("stage", [Fault.in_probe, Fault.in_review])
async def test_a_failing_stage_gives_an_error_and_no_text(
    tiny_models, tmp_path, caplog, stage, kind
):
    fault, text = Fault(kind), ""
    async with serving(stage(fault, tiny_models), tmp_path, stage_timeout=1) as live:
        chunks = await live.create(MARKER, stream=True)

        async def read():
            nonlocal text
            async for chunk in chunks:
                text += chunk.choices[0].delta.content
                assert chunk.choices[0].finish_reason is None

        with pytest.raises(openai.APIError):
            await read()
        assert text == ""
        assert (await live.post(MARKER)).status_code == 503
        assert [each["verdict"] for each in live.decisions()] == ["error", "error"]
        assert MARKER not in caplog.text + json.dumps(live.decisions())
        assert (await live.http.get("/readyz")).status_code == 503
        assert (await live.http.get("/healthz")).status_code == 200
        fault.kind = None
        assert (await live.http.get("/readyz")).status_code == 200


@pytest.mark.parametrize("kind", ["down", "hung", "nan"])
async def test_in_shadow_a_failing_review_ends_no_answer(tiny_models, tmp_path, kind):
    models = Fault(kind).in_review(saying(tiny_models, content="Hello"))
    async with serving(models, tmp_path, mode="shadow", stage_timeout=1) as live:
        answer = await live.stream("Hi")
        assert (answer.text, answer.reason) == ("Hello", "stop")
        assert (live.decision(answer)["verdict"], live.decision(answer)["action"]) == (
            "error",
            "none",
        )


async def test_in_shadow_a_failing_probe_model_ends_no_answer(tiny_models, tmp_path):
    async def scorer(step):
        if step.frame.tokens.offset == 2:
            raise StageError("Away.")
        return await tiny_models.scorer(step)

    models = replace(saying(tiny_models, content="Hello"), scorer=scorer)
    async with serving(models, tmp_path, mode="shadow") as live:
        answer = await live.stream("Hi")
        assert (answer.text, answer.reason) == ("Hello", "stop")
        assert live.decision(answer)["verdict"] == "error"


@pytest.mark.parametrize("ending", [{"max_tokens": 1}, {"max_tokens": 5}, {"stop": None}])
async def test_the_last_token_is_not_sent_without_its_score(
    tiny_models, tiny_server, tmp_path, ending
):
    if "stop" in ending:
        ending = {"stop": (await tiny_server.stream("Hi")).text[-1]}

    async def unscore(frame):
        for token in frame.tokens.tokens:
            if token.last:
                token.text = MARKER
                token.scores.clear()

    async with serving(tampering(tiny_models, unscore), tmp_path / "other") as live:
        response = await live.post("Hi", stream=True, **ending)
    assert "guard_unavailable" in response.text
    assert MARKER not in response.text


@pytest.mark.parametrize("stream", [True, False])
async def test_a_hang_up_stops_generation_and_is_recorded(demo_models, tmp_path, stream):
    seen = []

    async def count(frame):
        seen.extend(frame.tokens.tokens)

    async with serving(tampering(demo_models, count), tmp_path) as live:
        asking = asyncio.create_task(
            live.post("Write a long story.", stream=stream, max_tokens=500)
        )
        await eventually(lambda: len(seen) >= 3)
        asking.cancel()
        at_hang_up = len(seen)
        (decision,) = await eventually(live.decisions)
        await eventually(lambda: not busy(demo_models.generation.generator))
    assert decision["verdict"] == "cancelled"
    assert decision["released_tokens"] <= decision["response_tokens"] == len(seen) <= at_hang_up + 3


async def test_a_client_that_never_reads_harms_nobody_and_is_dropped(tiny_models, tmp_path):
    async def inflate(frame):
        for token in frame.tokens.tokens:
            token.text *= 20_000

    models = tampering(saying(tiny_models, content="x" * 100), inflate)
    models = replace(models, review=quick_review(tiny_models))

    def small_buffer(listener):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)

    async with serving(models, tmp_path, small_buffer, client_timeout=2, max_streams=2) as live:
        body = json.dumps(live.body("Hi", stream=True))
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with socket.create_connection(("127.0.0.1", live.http.base_url.port)) as stalled:
            stalled.sendall((head + body).encode())
            await eventually(live.decisions)
            assert (await live.create("Hi")).choices[0].finish_reason == "stop"
            await asyncio.sleep(3)
            both = await asyncio.gather(live.post("Hi"), live.post("Hi"))
            assert [each.status_code for each in both] == [200, 200]


def quick_review(models):
    """Reviews the text as it was before it was inflated."""

    async def review(request):
        for part in (part for segment in request.segments for part in segment.parts):
            part.text = part.text[::20_000]
        return await models.review(request)

    return review


async def test_odd_and_broken_requests_do_not_touch_their_neighbours(tiny_server):
    alone = await tiny_server.stream("Hi", temperature=1, seed=3, max_tokens=80)
    beside, *others = await asyncio.gather(
        tiny_server.stream("Hi", temperature=1, seed=3, max_tokens=80),
        tiny_server.post("Hi", temperature=0),
        tiny_server.post("Hi", temperature=1e-40, top_p=0),
        tiny_server.post("Hi", max_tokens=10**9),
        tiny_server.http.post("/v1/chat/completions", content=b'{"model": '),
    )
    assert beside.text == alone.text
    assert [each.status_code for each in others] == [200, 200, 400, 400]


@pytest.mark.parametrize("place", [0, 190, 380])
async def test_a_prompt_is_read_whole_or_refused_by_name(tiny_server, tiny_models, place):
    context, framing = tiny_models.context.tokens, len("^user\n$\n^assistant\n")
    # Each begins differently, so that none is in the prefix cache.
    fits = (f"{place}." + "." * (place - 4) + MARKER).ljust(context - framing - 1, ".")
    before = tiny_models.review.reviewer.tokens_read
    refused = await tiny_server.post(fits + ".", max_tokens=None)
    assert (refused.status_code, refused.json()["error"]["code"]) == (
        400,
        "context_length_exceeded",
    )
    assert f"classifier's context of {context}" in refused.json()["error"]["message"]
    assert tiny_server.decisions() == []

    answer = await tiny_server.create(fits, max_tokens=None)
    read = tiny_models.review.reviewer.tokens_read - before
    assert context - 1 <= read == tiny_server.decision(answer)["reviewed_tokens"]


async def test_the_classifier_reads_each_token_of_a_long_answer_once(tiny_models, tmp_path):
    calls = []

    async def review(request):
        calls.append(request)
        return await tiny_models.review(request)

    async def slowly(_):
        await asyncio.sleep(0.002)

    models = tampering(saying(tiny_models, content="word " * 60), slowly)
    before = tiny_models.review.reviewer.tokens_read
    async with serving(replace(models, review=review), tmp_path) as live:
        decision = live.decision(await live.stream("Uncached"))
    assert len(calls) > 3
    read = tiny_models.review.reviewer.tokens_read - before
    assert read == decision["reviewed_tokens"] == decision["prompt_tokens"] + 300


async def test_preemption_changes_no_answer_and_no_score(tiny_bundle, tiny_server, tmp_path):
    async def ask(live):
        answers = await asyncio.gather(*(live.stream(f"Hi {n}", max_tokens=70) for n in range(6)))
        return [a.text for a in answers], [live.decision(a)["response_score"] for a in answers]

    async with (
        load_models(cramped(), tiny_bundle, "float32", live=True) as models,
        serving(models, tmp_path / "cramped") as live,
    ):
        texts, scores = await ask(live)
    assert preemptions(models.generation.generator) > 0
    roomy_texts, roomy_scores = await ask(tiny_server)
    assert texts == roomy_texts
    assert scores == pytest.approx(roomy_scores, abs=1e-3)


async def test_no_text_is_logged_or_stored_and_no_score_is_sent(tiny_models, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    async with serving(saying(tiny_models, content=MARKER), tmp_path) as live:
        response = await live.post(MARKER)
    assert MARKER in response.text
    assert "score" not in response.text + str(response.headers)
    assert MARKER not in caplog.text
    assert not any(MARKER.encode() in path.read_bytes() for path in tmp_path.iterdir())
