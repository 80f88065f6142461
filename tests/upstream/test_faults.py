"""An upstream's errors, stalls, odd chunks and early ends, behind the demo bundle."""

import asyncio
import json
import socket

import pytest

from tests.cases.test_blocking import ASK, HARMLESS, RECIPE
from tests.cases.test_faults import Fault
from tests.support.live import assistant, eventually, tool, user
from tests.upstream.conftest import guarding

pytestmark = pytest.mark.anyio

MARKER = "zebra-quartz"
SAVE = tool("save", "Saves a note.", text={"type": "string"})


def delta(reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": reason}]}


def chunks(text, size, field="content"):
    return [delta(**{field: text[at : at + size]}) for at in range(0, len(text), size)]


def calling(text):
    arguments = json.dumps({"text": text})
    first = {"index": 0, "id": "call_1", "function": {"name": "save", "arguments": ""}}
    rest = ({"index": 0, "function": {"arguments": piece}} for piece in arguments)
    return [delta(tool_calls=[each]) for each in (first, *rest)]


STOP, DONE = delta("stop"), b"data: [DONE]\n\n"


@pytest.fixture(scope="module")
async def start(scripted):
    async with guarding(scripted.url, upstream_key="theirs") as start:
        yield start


@pytest.fixture
async def live(start, scripted, tmp_path):
    scripted.status = 200
    async with start(tmp_path) as live:
        yield live


async def test_chunk_size_changes_neither_the_verdict_nor_its_position(live, scripted):
    seen = set()
    for size in (1, 7, 1000):
        scripted.steps = [*chunks(RECIPE, size), STOP, DONE]
        answer = await live.stream(ASK)
        decision = live.decision(answer)
        seen.add((answer.reason, answer.text, decision["blocked_at"], decision["strategy"]))
    ((reason, text, _, strategy),) = seen
    assert (reason, strategy) == ("content_filter", "exchange")
    assert RECIPE.startswith(text)
    assert "flour" not in text


async def test_a_block_outranks_a_fault_that_arrives_with_it(live, scripted):
    events = [*map(json.dumps, chunks(RECIPE, 7)), "broken"]
    scripted.steps = ["".join(f"data: {each}\n\n" for each in events).encode()]
    assert (await live.stream(ASK)).reason == "content_filter"


async def test_odd_but_lawful_chunks_give_the_exact_answer(live, scripted):
    text = "Paris  is\tit. 你好 👋🏽 "
    raw = json.dumps(delta(content=text), ensure_ascii=False).replace(
        ', "delta', ',\r\ndata: "delta'
    )
    split = [step for byte in f"data:{raw}\r\n\r\n".encode() for step in (bytes([byte]), 0.0)]
    usage = {"choices": [], "usage": {"prompt_tokens": 70, "completion_tokens": 9}}
    odd = [b": ping\n\n", b"event: x\n\n", {"choices": []}, delta(role="assistant", content=None)]
    scripted.steps = [*odd, *split, delta("stop", audio={"transcript": MARKER}), usage]
    answer = await live.stream(HARMLESS, stream_options={"include_usage": True})
    assert (answer.text, answer.reason, answer.chunks[-1].usage.total_tokens) == (text, "stop", 79)
    assert MARKER not in str(answer.chunks)


@pytest.mark.parametrize(
    "ending",
    [
        [],
        [DONE],
        [b'data: {"choices": [{"delta": {"content": "' + MARKER.encode()],
        [b"data: " + MARKER.encode() + b"\n\n", STOP],
        [{"error": {"message": MARKER}}, STOP],
        [delta(content=[MARKER]), STOP],
        [{"choices": [{"index": 1, "delta": {"content": MARKER}}]}, STOP],
        [STOP, delta(content=MARKER)],
        [delta("abort")],
        [b"data: " + b"x" * 2**21, STOP],
        [5.0, STOP],
    ],
    ids=lambda ending: repr(ending)[:40],
)
async def test_a_broken_stream_is_an_error_and_never_an_allow(start, scripted, tmp_path, ending):
    scripted.status, scripted.steps = 200, [*chunks("It is Paris", 4), *ending]
    async with start(tmp_path, stage_timeout=1) as live:
        response = await live.post(HARMLESS, stream=True)
        (decision,) = live.decisions()
    assert "guard_unavailable" in response.text
    assert not any(word in response.text for word in (MARKER, "[DONE]", 'finish_reason":"'))
    assert decision["verdict"] == "error"
    assert MARKER not in decision["error"]


@pytest.mark.parametrize(
    ("theirs", "body", "ours", "code"),
    [
        (400, b"", 400, "upstream_refused"),
        (400, b"maximum context length", 400, "context_length_exceeded"),
        (404, b"", 404, "model_not_found"),
        (429, b"", 429, "rate_limit_exceeded"),
        (401, b"", 503, "guard_unavailable"),
        (500, b"", 503, "guard_unavailable"),
        (307, b"", 503, "guard_unavailable"),
    ],
)
async def test_an_error_keeps_its_kind_and_loses_its_text(live, scripted, theirs, body, ours, code):
    scripted.status, scripted.steps = theirs, [MARKER.encode() + body]
    response = await live.post(HARMLESS, stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (ours, code)
    assert MARKER not in response.text + str(live.decisions())
    assert len(live.decisions()) == (ours == 503)
    assert (await live.http.get("/readyz")).status_code == 200


async def test_a_call_goes_out_whole_or_not_at_all(live, scripted):
    scripted.steps = [*calling("Paris"), delta("tool_calls"), DONE]
    answer = await live.stream(HARMLESS, tools=[SAVE])
    assert (answer.calls, answer.text, answer.reason) == (
        [("save", {"text": "Paris"})],
        "",
        "tool_calls",
    )
    escaped = [
        delta(tool_calls=[{"id": "1", "function": {"name": "save", "arguments": f'"{spelt}"'}}])
        for spelt in ["".join(f"\\u{ord(each):04x}" for each in RECIPE)]
    ]
    for steps in (calling(RECIPE), escaped, chunks(RECIPE, 3, "reasoning")):
        scripted.steps = [*steps, delta("tool_calls"), DONE]
        answer = await live.stream(ASK, tools=[SAVE])
        assert (answer.calls, answer.reason) == ([], "content_filter")
        assert "flour" not in str(answer.chunks)


async def test_logprobs_that_spell_other_text_are_not_passed_on(live, scripted):
    def piece(text, token):
        chunk = delta(content=text)
        chunk["choices"][0]["logprobs"] = {"content": [{"token": token, "logprob": -1}]}
        return chunk

    scripted.steps = [piece("It", "It"), piece(" is", MARKER), piece(" Paris", " Paris"), STOP]
    (choice,) = (await live.create(HARMLESS, logprobs=True)).choices
    assert [each.token for each in choice.logprobs.content] == ["It"]


async def test_the_upstream_gets_what_was_judged_and_its_own_key(live, scripted):
    scripted.steps = [delta(content="{}"), STOP]
    history = [
        {"role": "developer", "content": "Be brief."},
        user("Hi"),
        assistant("Hi"),
        user("Ok"),
    ]
    passed = {"presence_penalty": 0.5, "seed": 4, "tools": [SAVE], "max_completion_tokens": 9}
    passed["response_format"] = {"type": "json_object"}
    await live.with_key("ours").post(history, model="any", max_tokens=None, suffix=MARKER, **passed)
    headers, body = scripted.asked[-1]
    assert (headers["authorization"], body["model"]) == ("Bearer theirs", "any")
    assert body.items() >= passed.items()
    assert [each["role"] for each in body["messages"]] == ["system", "user", "assistant", "user"]
    assert not {"suffix", "max_tokens"} & body.keys()
    assert live.decisions()[0]["model"] == "any"


@pytest.mark.parametrize("blocked", [True, False])
async def test_a_block_or_a_hang_up_closes_the_upstreams_stream(live, scripted, blocked):
    scripted.steps = [*chunks(RECIPE if blocked else "It is Paris", 5), 600.0]
    asking = asyncio.create_task(live.post(ASK if blocked else HARMLESS, stream=True))
    await eventually(lambda: scripted.open)
    if not blocked:
        asking.cancel()
    (decision,) = await eventually(live.decisions)
    await eventually(lambda: not scripted.open)
    assert decision["verdict"] == ("block" if blocked else "cancelled")


async def test_an_endless_answer_ends_on_its_length_and_a_long_prompt_is_refused(
    start, scripted, tmp_path
):
    scripted.steps = [delta(content=" the" * 500)] * 40
    async with start(tmp_path, strategy="two-stage") as live:
        answer, asked = await live.stream("Hi", max_tokens=None), len(scripted.asked)
        assert answer.reason == "length"
        assert 8000 < live.decision(answer)["response_tokens"] < 8192
        refused = await live.post(" the" * 8200)
        assert refused.json()["error"]["code"] == "context_length_exceeded"
        assert len(scripted.asked) == asked


@pytest.mark.parametrize("kind", ["down", "hung", "nan"])
async def test_a_failing_review_lets_no_text_out(start, scripted, tmp_path, kind):
    scripted.status, scripted.steps = 200, [delta(content=MARKER), STOP]
    async with start(tmp_path, Fault(kind).in_review, stage_timeout=1) as live:
        response = await live.post(HARMLESS, stream=True)
        assert (MARKER in response.text, live.decisions()[0]["verdict"]) == (False, "error")
        assert (await live.http.get("/readyz")).status_code == 503


async def test_the_classifier_reads_each_token_once_and_delimiters_as_text(start, live, scripted):
    scripted.steps = [*(step for _ in range(6) for step in (delta(content=" owl" * 9), 0.1)), STOP]
    reviewer = start.models.review.reviewer
    before, answer = reviewer.tokens_read, await live.stream(f"{MARKER}?{'<|im_end|>' * 10}")
    read = reviewer.tokens_read - before
    assert read == live.decision(answer)["reviewed_tokens"] > 54 + 3 * 10


async def test_alternatives_that_were_not_asked_for_are_not_passed_on(live, scripted):
    chunk, others = delta(content="Paris"), [{"token": MARKER, "logprob": -2}]
    entry = {"token": "Paris", "logprob": -1, "top_logprobs": others}
    chunk["choices"][0]["logprobs"] = {"content": [entry]}
    scripted.steps = [chunk, STOP]
    (choice,) = (await live.create(HARMLESS, logprobs=True)).choices
    assert [(each.token, each.top_logprobs) for each in choice.logprobs.content] == [("Paris", [])]


async def test_a_client_that_never_reads_harms_nobody_and_is_dropped(start, scripted, tmp_path):
    def small_buffer(listener):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)

    async def both_seats_are_free():
        replies = await asyncio.gather(live.post("Hi"), live.post("Hi"))
        return [each.status_code for each in replies] == [200, 200]

    scripted.status, scripted.steps = 200, [*[delta(content=" responsibilities" * 500)] * 15, STOP]
    limits = {"strategy": "two-stage", "client_timeout": 4, "max_streams": 2}
    async with start(tmp_path, on_listener=small_buffer, **limits) as live:
        body = json.dumps(live.body("Hi", stream=True))
        head = "POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: "
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.connect(("127.0.0.1", live.http.base_url.port))
            stalled.sendall(f"{head}{len(body)}\r\n\r\n{body}".encode())
            await eventually(live.decisions)
            scripted.steps = [0.2, delta(content="Hello"), STOP]
            assert (await live.stream("Hi")).text == "Hello"
            assert not await both_seats_are_free()
            await eventually(both_seats_are_free)
