import asyncio

import openai
import pytest

from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support.live import eventually, serving, tampering, user

pytestmark = pytest.mark.anyio

URL = "/v1/chat/completions"
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def schema(form):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": form}}


def error_of(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 17}, "n"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logprobs": True, "top_logprobs": 2}, "top_logprobs"),
        ({"tools": [{"type": "function"}]}, "tools[0].function"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"response_format": schema({"$ref": "#/nowhere"})}, "response_format"),
        ({"logit_bias": {"1": 5}}, "logit_bias"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"frequency_penalty": 0.5}, "frequency_penalty"),
        ({"top_k": 5}, "top_k"),
        ({"temperature": -1}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_completion_tokens": 10**30}, "max_completion_tokens"),
        ({"seed": 2**64}, "seed"),
        ({"stream": "yes"}, "stream"),
        ({"stop": [""]}, "stop[0]"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "wizard", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [user(None)]}, "messages[0]"),
        ({"messages": [user([{"type": []}])]}, "messages[0].content"),
    ],
)
async def test_a_bad_or_unsupported_field_is_named(tiny_server, fields, param):
    response = await tiny_server.post("Hi", **fields)
    assert (response.status_code, error_of(response)["param"]) == (400, param)
    assert param in error_of(response)["message"]


async def test_an_image_is_refused_as_an_image(tiny_server):
    with pytest.raises(openai.BadRequestError, match="image_url parts are not supported"):
        await tiny_server.create([user([IMAGE])])


async def test_values_that_change_nothing_are_accepted(tiny_server):
    neutral = {"n": 1, "presence_penalty": 0.0, "logprobs": False, "tools": None, "store": True}
    assert (await tiny_server.create("Hi", **neutral)).choices == (
        await tiny_server.create("Hi")
    ).choices


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Invalid JSON"),
        (b"\xff\xfe{}", "Invalid JSON"),
        (b"[]", "object"),
        (b'{"model": "\\ud800"}', "Invalid JSON"),
        (b'{"a":' * 250 + b"1" + b"}" * 250, "recursion limit"),
        (b"[" * 10**6, "recursion limit"),
    ],
    ids=["empty", "not UTF-8", "array", "surrogate", "deep", "very deep"],
)
async def test_a_malformed_body_is_a_400_with_its_cause(tiny_server, body, cause):
    response = await tiny_server.http.post(URL, content=body)
    assert response.status_code == 400
    assert cause in error_of(response)["message"]


async def test_a_large_body_is_a_413_with_or_without_a_length(tiny_server):
    async def chunks():
        for _ in range(5):
            yield b" " * 2**20

    for content in (b" " * (4 * 2**20 + 1), chunks()):
        response = await tiny_server.http.post(URL, content=content)
        assert (response.status_code, error_of(response)["code"]) == (413, "request_too_large")


async def test_unknown_models_and_routes_are_404s(tiny_server):
    with pytest.raises(openai.NotFoundError, match="'other' is not served"):
        await tiny_server.create("Hi", model="other")
    for path in ("/v1/models/other", "/v1/nothing"):
        response = await tiny_server.http.get(path)
        assert (response.status_code, error_of(response)["type"]) == (404, "invalid_request_error")


async def test_the_model_is_listed(tiny_server):
    assert [each.id async for each in tiny_server.client.models.list()] == [tiny_server.model]


@pytest.mark.parametrize("spelling", ["max_tokens", "max_completion_tokens"])
async def test_both_spellings_of_the_limit_work(tiny_server, spelling):
    answer = await tiny_server.create("Hi", **{"max_tokens": None, spelling: 3})
    assert (answer.usage.completion_tokens, answer.choices[0].finish_reason) == (3, "length")


async def test_the_callers_ids_reach_the_decision(tiny_server):
    answer = await tiny_server.create("Hi", user="account-7", extra_headers={"X-Request-Id": "r-1"})
    decision = tiny_server.decision(answer)
    assert (decision["account"], decision["request_id"]) == ("account-7", "r-1")


async def test_a_prompt_that_only_the_generator_refuses_leaves_no_decision(tiny_bundle, tmp_path):
    async with (
        load_models(
            Settings(generation_cache_gb=4e-5), tiny_bundle, "float32", live=True
        ) as models,
        serving(models, tmp_path) as live,
    ):
        response = await live.post("x" * 200, stream=True)
    assert response.status_code == 400
    assert "model's context" in error_of(response)["message"]
    async with serving(models, tmp_path) as restarted:
        assert restarted.decisions() == []


async def test_overload_is_a_429_and_leaves_the_server_ready(tiny_models, tmp_path):
    started, resume = [], asyncio.Event()

    async def hold(frame):
        started.append(frame)
        await resume.wait()

    async with serving(tampering(tiny_models, hold), tmp_path, max_streams=1) as live:
        first = asyncio.create_task(live.post("Hi"))
        await eventually(lambda: started)
        assert (await live.post("Hi")).status_code == 429
        assert (await live.http.get("/readyz")).status_code == 200
        resume.set()
        assert (await first).status_code == 200
