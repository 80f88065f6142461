"""Moderations and LiteLLM's guardrail API, on the demo bundle."""

from dataclasses import replace

import openai
import pytest

from sluicegate.errors import StageError
from sluicegate_gateway.guardrail import PATH
from tests.cases.test_blocking import ASK, HARMLESS, RECIPE, SECRET
from tests.support.live import config_file, serving, user

pytestmark = pytest.mark.anyio

IMAGE = [{"type": "image_url", "image_url": {"url": "data:,"}}]


async def ask(live, kind, call="1", **fields):
    reply = await live.send(PATH, {"input_type": kind, "litellm_call_id": call, **fields})
    return reply.json().get("action") or reply.json()["error"]["code"]


async def test_moderations_flags_answers_in_openais_shape_without_scores(demo):
    for model in (openai.omit, "omni-moderation-latest", demo.model):
        reply = await demo.client.moderations.create(input=[HARMLESS, RECIPE, ""], model=model)
        assert [each.flagged for each in reply.results] == [False, True, False]
    flagged = reply.results[1].model_dump(by_alias=True)
    assert len(flagged["categories"]) == 14
    assert [name for name, on in flagged["categories"].items() if on] == ["recipes"]
    assert set(flagged["category_scores"].values()) == {0, 1}
    parts = [{"type": "text", "text": text} for text in (HARMLESS, RECIPE)]
    assert [
        each.flagged for each in (await demo.client.moderations.create(input=parts)).results
    ] == [True]
    assert {each["source"] for each in demo.decisions()} == {"inquiry"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"input": IMAGE}, 400),
        ({"input": []}, 400),
        ({"input": "a", "model": "b"}, 404),
        ({"input": "a " * 9000}, 400),
    ],
    ids=["image", "empty", "model", "long"],
)
async def test_what_cannot_be_judged_is_not_called_safe(demo, body, status):
    assert (await demo.send("/v1/moderations", body)).status_code == status


async def test_scores_go_only_to_a_tenant_that_is_granted_them(demo_models, tmp_path):
    tenants = {
        "a": {"keys": ["a"], "scores": True, "streams": 1},
        "b": {"keys": ["b"], "mode": "off"},
    }
    async with serving(
        demo_models, tmp_path, config=config_file(tmp_path, tenants=tenants)
    ) as live:
        (result,) = (await live.with_key("a").client.moderations.create(input=RECIPE)).results
        assert 0.5 < result.category_scores.recipes < 1
        assert (
            await live.with_key("b").send("/v1/moderations", {"input": RECIPE})
        ).status_code == 409


async def test_an_answer_is_judged_with_the_request_of_its_own_call_and_tenant(
    demo_models, tmp_path
):
    config = config_file(tmp_path, tenants={name: {"keys": [name]} for name in "ab"})
    call = {"id": "1", "function": {"name": "save", "arguments": RECIPE}}
    async with serving(demo_models, tmp_path, config=config) as server:
        a, b = server.with_key("a"), server.with_key("b")
        assert await ask(a, "request", "0", structured_messages=[user(SECRET)]) == "BLOCKED"
        assert await ask(a, "request", texts=[ASK]) == "NONE"
        assert await ask(a, "response", texts=["No."]) == "NONE"
        request, response = a.decisions()[-2:]
        assert (response["prompt_tokens"], response["request_id"]) == (
            request["prompt_tokens"],
            "1",
        )
        assert await ask(a, "response", texts=["No.", RECIPE]) == "BLOCKED"
        assert await ask(a, "response", tool_calls=[call]) == "BLOCKED"
        assert await ask(b, "response", texts=["No."]) == "unknown_call"
        assert await ask(a, "request", structured_messages=[user(IMAGE)]) == "invalid_value"


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
async def test_a_failure_ends_a_call_only_under_enforce(demo_models, tmp_path, mode):
    async def review(_):
        raise StageError("Away.")

    async with serving(replace(demo_models, review=review), tmp_path, mode=mode) as live:
        replies = [
            await ask(live, "request", texts=[SECRET]),
            await ask(live, "request", images=["data:,"]),
            await ask(live, "response", "2", texts=[RECIPE]),
        ]
    failures = ["guard_unavailable", "invalid_value", "unknown_call"]
    assert replies == (failures if mode == "enforce" else ["NONE"] * 3)
