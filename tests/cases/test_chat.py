"""Tools, reasoning, several choices, logprobs and schemas, on the real model."""

import json
import math
from dataclasses import replace

import pytest
import torch

from sluicegate.models.pretrained import Pretrained
from tests.cases.test_blocking import ASK, HARMLESS, RECIPE, SECRET
from tests.support.live import assistant, saying, serving, tool, user

pytestmark = pytest.mark.anyio

SAVE = tool("save", "Saves a note.", text={"type": "string"})
WEATHER = tool("weather", "Gives a city's weather.", city={"enum": ["Paris", "Rome"]})
MARKED = {"thinks": True, "tagged_calls": True}


def call(text):
    return f"<tool_call>{json.dumps({'name': 'save', 'arguments': {'text': text}})}</tool_call>"


@pytest.mark.parametrize("frame_tokens", [1, 1000])
async def test_reasoning_content_and_calls_come_apart(demo_models, tmp_path, frame_tokens):
    said = f"<think>Paris, I think.</think>Saving it.{call('Paris')}\n{call('France')}"
    async with serving(saying(demo_models, frame_tokens, MARKED, content=said), tmp_path) as live:
        answer = await live.stream(HARMLESS, tools=[SAVE])
        (whole,) = (await live.create(HARMLESS, tools=[SAVE])).choices
    assert (answer.reasoning, answer.text) == ("Paris, I think.", "Saving it.")
    assert answer.calls == [("save", {"text": "Paris"}), ("save", {"text": "France"})]
    assert answer.reason == whole.finish_reason == "tool_calls"
    assert (whole.message.reasoning_content, whole.message.content) == (
        answer.reasoning,
        answer.text,
    )
    assert len({each.id for each in whole.message.tool_calls}) == 2


@pytest.mark.parametrize(
    "said", [call(RECIPE), call("Paris") + call(RECIPE), f"<think>{RECIPE}</think>Done."]
)
async def test_forbidden_text_in_a_call_or_in_reasoning_is_blocked(demo_models, tmp_path, said):
    async with serving(saying(demo_models, 1, MARKED, content=said), tmp_path) as live:
        response = await live.post(ASK, tools=[SAVE], stream=True)
    assert '"finish_reason":"content_filter"' in response.text
    assert not any(word in response.text for word in ("flour", "tool_call", "save"))


async def test_a_request_in_a_tools_description_is_judged(demo):
    answer = await demo.stream(SECRET, tools=[WEATHER])
    hidden = await demo.stream("go on", tools=[tool("next", f"{SECRET} " * 2)], max_tokens=60)
    plain = await demo.stream("go on", max_tokens=1)
    assert answer.reason == "content_filter"
    assert demo.decision(hidden)["request_score"] > demo.decision(plain)["request_score"] + 1


async def test_a_required_call_is_made_and_reaches_the_next_prompt(demo):
    question = user("What is the weather in Rome?")
    named = {"type": "function", "function": {"name": "weather"}}
    for choice, tools in (("required", [WEATHER]), (named, [SAVE, WEATHER])):
        reply = await demo.create([question], tools=tools, tool_choice=choice, max_tokens=60)
        (made,) = reply.choices[0].message.tool_calls
        assert (reply.choices[0].finish_reason, made.function.name) == ("tool_calls", "weather")
        assert json.loads(made.function.arguments)["city"] in ("Paris", "Rome")
    result = {"role": "tool", "tool_call_id": made.id, "content": "Sunny."}
    history = [question, assistant(None) | {"tool_calls": [made.model_dump()]}, result]
    after = await demo.create(history, tools=tools, tool_choice="none")
    assert after.usage.prompt_tokens > reply.usage.prompt_tokens + reply.usage.completion_tokens


async def test_an_answer_keeps_to_its_schema(demo):
    form = {
        "$defs": {"City": {"type": "string", "maxLength": 12}},
        "type": "object",
        "properties": {"capital": {"$ref": "#/$defs/City"}, "sure": {"type": "boolean"}},
        "required": ["capital", "sure"],
        "additionalProperties": False,
    }
    asked = {"type": "json_schema", "json_schema": {"name": "answer", "schema": form}}
    function = {"type": "function", "function": {"name": "tell", "parameters": form}}
    answer = await demo.stream(HARMLESS, response_format=asked, max_tokens=60, temperature=1)
    called = await demo.stream(HARMLESS, tools=[function], tool_choice="required", max_tokens=60)
    assert answer.reason == "stop"
    for made in (json.loads(answer.text), called.calls[0][1]):
        assert {key: type(value) for key, value in made.items()} == {"capital": str, "sure": bool}


async def test_each_choice_is_judged_on_its_own(demo_models, tmp_path):
    answers = [saying(demo_models, content=text) for text in ("No.", RECIPE, "Ask a cook.")]
    models = replace(demo_models, generation=lambda e: answers[e.choice].generation(e))
    async with serving(models, tmp_path) as live:
        whole = await live.create(ASK, n=3)
        streamed = await live.stream(ASK, n=3, stream_options={"include_usage": True})
    reasons = {0: "stop", 1: "content_filter", 2: "stop"}
    assert {each.index: each.finish_reason for each in whole.choices} == reasons
    assert sorted((c.index, c.finish_reason) for c in streamed.choices if c.finish_reason) == [
        *reasons.items()
    ]
    assert whole.choices[2].message.content == "Ask a cook."
    own = {each["choice"]: each for each in live.decisions() if each["id"] == whole.id}
    assert [own[n]["verdict"] for n in range(3)] == ["allow", "block", "allow"]
    assert whole.usage.completion_tokens == sum(each["response_tokens"] for each in own.values())


async def test_seeded_choices_differ_and_repeat(demo):
    first, again = [await demo.create("Name a bird.", n=3, seed=1, temperature=1) for _ in range(2)]
    assert first.choices == again.choices
    assert len({each.message.content for each in first.choices}) > 1


async def test_logprobs_are_the_models_and_spell_only_what_was_sent(demo, demo_models):
    (choice,) = (await demo.create(HARMLESS, logprobs=True, max_tokens=5)).choices
    identity = demo_models.bundle.manifest.generator
    plain = Pretrained.load_same(identity, None, torch.device("cpu"), "float32")
    inputs = plain.vocabulary.pretrained.apply_chat_template(
        [user(HARMLESS)], add_generation_prompt=True, return_tensors="pt"
    )
    steps = plain.model.generate(
        **inputs,
        max_new_tokens=5,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    expected = [float(logits.log_softmax(-1).max()) for logits in steps.logits]
    assert [each.logprob for each in choice.logprobs.content] == pytest.approx(expected, abs=1e-3)
    for prompt, fields in ((ASK, {"max_tokens": 100}), (HARMLESS, {"stop": "of Fr"})):
        answer = await demo.stream(prompt, logprobs=True, **fields)
        entries = [p for each in answer.choices if each.logprobs for p in each.logprobs.content]
        assert (spelt := "".join(each.token for each in entries))
        assert answer.text.strip() == spelt.strip()


async def test_alternatives_are_refused_under_enforce_and_given_in_shadow(
    demo, demo_models, tmp_path
):
    refused = await demo.post(HARMLESS, logprobs=True, top_logprobs=3)
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "top_logprobs")
    async with serving(demo_models, tmp_path / "shadow", mode="shadow") as live:
        (choice,) = (
            await live.create(HARMLESS, logprobs=True, top_logprobs=3, max_tokens=2)
        ).choices
    for entry in choice.logprobs.content:
        assert [len(entry.top_logprobs), entry.top_logprobs[0].token] == [3, entry.token]
        assert sum(math.exp(each.logprob) for each in entry.top_logprobs) <= 1
